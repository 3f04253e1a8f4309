/* The places of kernel.c's sections. The build defines per_cpu_start. */
ENTRY(idle_cpu)
SECTIONS {
  .text 0xffffffff81000000 : { *(.text*) }
  .bss 0xffffffff81100000 : { *(.bss) }
  .data..percpu per_cpu_start : { *(.data..percpu) }
  /DISCARD/ : { *(.eh_frame) *(.note*) }
}
