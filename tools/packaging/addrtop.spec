# tools/packaging/release gives the macros addrtop_version, program, licences and checkout.
# The program needs its symbols, and may be for another architecture.
%global __os_install_post %{nil}
%global _build_id_links none

Name: addrtop
Version: %{addrtop_version}
Release: 1
Summary: Memory-access sampler
License: Apache-2.0 AND LGPL-2.1-or-later AND LGPL-3.0-or-later AND BSD-2-Clause AND BSD-3-Clause AND MIT AND Zlib AND bzip2-1.0.6
AutoReqProv: no

%description
addrtop shows which memory a program waits for, and which code touches it.
This package has the program, and the monitoring agent's systemd unit, which
is not enabled.

%install
cd "%{checkout}"
install -D "%{program}" %{buildroot}/usr/bin/addrtop
install -D -m 644 "%{licences}" %{buildroot}/usr/share/licenses/addrtop/licences.txt
install -D -m 644 tools/deploy/agent.conf %{buildroot}/etc/addrtop/agent.conf
install -D -m 644 tools/deploy/addrtop.sysusers %{buildroot}/usr/lib/sysusers.d/addrtop.conf
install -D -m 644 tools/deploy/addrtop.service %{buildroot}/usr/lib/systemd/system/addrtop.service
sed -i s,/usr/local/bin/,/usr/bin/, %{buildroot}/usr/lib/systemd/system/addrtop.service
install -D -m 644 tools/packaging/completion.bash %{buildroot}/usr/share/bash-completion/completions/addrtop
install -D -m 644 -t %{buildroot}/usr/share/doc/addrtop README.md
install -D -m 644 -t %{buildroot}/usr/share/doc/addrtop/docs docs/*
install -D -m 644 -t %{buildroot}/usr/share/doc/addrtop/examples tools/deploy/daemonset.yaml tools/deploy/dashboard.json tools/deploy/rules.yml

%post
systemd-sysusers addrtop.conf || :
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
  # After an upgrade, an agent that was running goes on with the new program.
  [ "$1" = 1 ] || systemctl try-restart addrtop.service || :
fi

%preun
if [ "$1" = 0 ] && [ -d /run/systemd/system ]; then
  systemctl disable --now addrtop.service || :
fi

%files
/usr/bin/addrtop
%dir /etc/addrtop
%config(noreplace) /etc/addrtop/agent.conf
/usr/lib/sysusers.d/addrtop.conf
/usr/lib/systemd/system/addrtop.service
/usr/share/bash-completion/completions/addrtop
%license /usr/share/licenses/addrtop
%doc /usr/share/doc/addrtop
