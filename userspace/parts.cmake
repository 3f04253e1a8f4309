# The architecture: each folder of userspace/, and the folders that it may include, directly or
# through those. All may include bpf/ and rings/. The links follow from this table, and tools/lint
# checks every include against it. A subfolder without a row belongs to its parent.

part(model LIBRARIES fmt::fmt addrtop_rings)
part(system USES model)
part(filter USES model)
part(events USES system LIBRARIES ${CMAKE_DL_LIBS})
part(sources USES events)
part(counting USES events)

part(formats USES system
     LIBRARIES PkgConfig::libzstd PkgConfig::libxxhash nlohmann_json::nlohmann_json)

part(binary USES formats LIBRARIES PkgConfig::libdw PkgConfig::libzstd ZLIB::ZLIB)
part(unwind USES binary)
part(decode USES binary LIBRARIES Zydis::Zydis ${CMAKE_DL_LIBS})
part(types USES decode)
part(btf USES types)
part(layout USES types)
part(symbols USES types LIBRARIES ${LIBIBERTY})
part(flow USES decode)

part(pipeline USES filter formats symbols unwind flow)

part(capture USES pipeline sources)
part(capture/perf USES capture)
part(capture/bpf USES capture btf LIBRARIES sampler_bpf name_probes_bpf mapping_probes_bpf)
part(capture/sideband USES capture/perf capture/bpf)
part(capture/delivery USES capture/sideband)
part(capture/budget USES capture/delivery)
part(capture/stages USES capture/budget decode)
part(capture/marks USES capture/perf)
part(capture/allocs USES capture/bpf decode LIBRARIES allocs_bpf)
part(capture/live USES capture/stages capture/marks capture/allocs)

part(analysis USES pipeline sources layout)
part(views USES analysis)
part(html USES views)
part(top USES views LIBRARIES PkgConfig::ncursesw)
part(export USES pipeline sources LIBRARIES ZLIB::ZLIB)

part(run USES capture/live)
part(doctor USES capture/live)
part(agent USES run analysis
     LIBRARIES PkgConfig::prometheus-cpp-core PkgConfig::libcap PkgConfig::inih ${CMAKE_DL_LIBS})

# The two products.
part(include)
part(library USES include capture/live counting views export)
part(cli USES agent doctor counting html top export LIBRARIES CLI11::CLI11)
