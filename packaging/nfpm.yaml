# scripts/package runs nfpm on this from the root of the repository, and sets the variables.
name: baleen
arch: ${GOARCH}
version: ${VERSION}
version_schema: none
section: net
priority: optional
maintainer: The Baleen authors
homepage: https://github.com/baleen-xdp/baleen
license: MIT
description: |
  flood filter at XDP
  Baleen compiles a policy of addresses, ports, payload patterns and rate limits
  to eBPF, and drops what it matches in the network driver. It needs Linux 6.1
  or later. Installing this package starts nothing.
umask: 0o022

contents:
  - {src: '${STAGE}/baleen', dst: /usr/bin/baleen, expand: true, file_info: {mode: 0755}}
  - {src: '${STAGE}/baleen.1.gz', dst: /usr/share/man/man1/baleen.1.gz, expand: true}
  - {src: '${STAGE}/baleen.bash', dst: /usr/share/bash-completion/completions/baleen, expand: true}
  - {src: '${STAGE}/baleen.zsh', dst: /usr/share/zsh/vendor-completions/_baleen, expand: true}
  - {src: '${STAGE}/baleen.fish', dst: /usr/share/fish/vendor_completions.d/baleen.fish, expand: true}
  - {src: packaging/baleen.service, dst: /lib/systemd/system/baleen.service}
  - {src: packaging/debian/default, dst: /etc/default/baleen, type: config|noreplace}
  - {dst: /etc/baleen, type: dir}
  - {src: schema/policy.schema.json, dst: /usr/share/baleen/policy.schema.json}
  - {src: packaging/monitoring/alerts.yaml, dst: /usr/share/baleen/alerts.yaml}
  - {src: packaging/monitoring/dashboard.json, dst: /usr/share/baleen/dashboard.json}
  - {src: LICENSE, dst: /usr/share/doc/baleen/copyright}
  - {src: '${STAGE}/licenses.gz', dst: /usr/share/doc/baleen/third-party-licenses.gz, expand: true}
  - {src: README.md, dst: /usr/share/doc/baleen/README.md}
  - {src: docs, dst: /usr/share/doc/baleen/docs, type: tree}
  - {src: examples/*.yaml, dst: /usr/share/doc/baleen/examples/}
  - {src: examples/*.pcap, dst: /usr/share/doc/baleen/examples/}
  - {src: examples/c, dst: /usr/share/doc/baleen/examples/c, type: tree}
  - {src: examples/hooks/chat, dst: /usr/share/doc/baleen/examples/hooks/chat, file_info: {mode: 0755}}
  - {src: examples/hooks/flowspec-bird, dst: /usr/share/doc/baleen/examples/hooks/flowspec-bird, file_info: {mode: 0755}}
  - {src: examples/tutorial, dst: /usr/share/doc/baleen/examples/tutorial, type: tree}

scripts:
  postinstall: packaging/debian/postinst
  preremove: packaging/debian/prerm
  postremove: packaging/debian/postrm
