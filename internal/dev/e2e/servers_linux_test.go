package e2e

import (
	"bytes"
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Tnze/go-mc/bot"
	"github.com/Tnze/go-mc/chat"
	mcnet "github.com/Tnze/go-mc/net"
	mcserver "github.com/Tnze/go-mc/server"
	"golang.org/x/net/quic"

	"github.com/baleen-xdp/baleen/internal/dev/testbed"
)

// This file sets up the real servers and clients of the standard profiles. None of them is told of a host outside its arena.

func (a *arena) tcpEcho() connect { return a.echoAt(a.service()) }

func (a *arena) echoAt(address netip.AddrPort) connect {
	listener := a.listenTCP(int(address.Port()))
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go func() {
				_, _ = io.Copy(socket, socket) // until the client goes
				_ = socket.Close()
			}()
		}
	}()
	return func(from testbed.Station) func() {
		socket := a.dialFrom(from, "tcp", address)
		return func() {
			a.send(socket, "hello")
			a.receive(socket, "hello")
		}
	}
}

// answer is a mock server, for a protocol that has no real one.
func (a *arena) answer(reply func(request []byte, from net.Addr) []byte) {
	var socket *net.UDPConn
	a.Server.Do(func() {
		var err error
		socket, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(a.service()))
		a.ok(err)
	})
	a.keep(socket)
	go func() {
		request := make([]byte, 2000)
		for size, from, err := socket.ReadFrom(request); err == nil; size, from, err = socket.ReadFrom(request) {
			_, _ = socket.WriteTo(reply(request[:size], from), from) // the client notices
		}
	}()
}

// querying is for a client that keeps no session.
func (a *arena) querying(text, format string, args ...any) connect {
	return func(from testbed.Station) func() {
		return func() { a.asks(from, text, format, args...) }
	}
}

func (a *arena) sourceQueries() connect {
	const header = "\xff\xff\xff\xff"
	a.answer(func(query []byte, from net.Addr) []byte {
		if challenge := sha256.Sum256([]byte(from.String())); !bytes.HasSuffix(query, challenge[:4]) {
			return append([]byte(header+"A"), challenge[:4]...)
		}
		return []byte(header + "I\x11the-server\x00map\x00folder\x00game\x00\x0a\x00\x00\x10\x00dl\x00\x001.0\x00")
	})
	return a.querying("the-server", "quakestat -nocfg -a2s %s", a.service())
}

// emptyMap is the least that Quake 3 loads: a shader, a plane, a node, a leaf and a model.
func emptyMap() string {
	const lumps, version = 17, 46
	content := map[int][]byte{
		0: []byte("{ \"classname\" \"worldspawn\" }\x00\x00\x00\x00"), 1: make([]byte, 72), 2: make([]byte, 16), 3: make([]byte, 36), 4: make([]byte, 48), 7: make([]byte, 40),
	}
	header, body := binary.LittleEndian.AppendUint32([]byte("IBSP"), version), []byte(nil)
	for lump := range lumps {
		header = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(header, uint32(8+8*lumps+len(body))), uint32(len(content[lump])))
		body = append(body, content[lump]...)
	}
	return string(slices.Concat(header, body))
}

// quake3 runs as a game of its own, on a LAN. So it needs none of id's data, and calls no master or key server.
func (a *arena) quake3() connect {
	programs := filepath.Dir(testbed.NeedTool(a.TB, "ioq3ded"))
	a.ok(os.MkdirAll(a.path("game/maps"), 0o700))
	a.write("game/default.cfg", "set sv_hostname the-server\n")
	a.write("game/maps/empty.bsp", emptyMap())
	a.write("game/qagamex86_64.so", a.read(filepath.Join(programs, "baseq3/qagamex86_64.so")))
	a.start(a.Server, "ioq3ded +set dedicated 1 +set com_basegame game +set fs_basepath %s +set fs_homepath %[1]s +set vm_game 0 +set bot_enable 0"+
		" +set net_enabled 1 +set net_ip %s +set net_port %d +map empty", a.dir, a.server, servicePort).prints("InitGame")
	return a.querying("the-server", "quakestat -nocfg -q3s %s", a.service())
}

func (a *arena) knot() connect {
	a.write("example.zone", "@ 60 SOA ns admin 1 60 60 60 60\n@ 60 NS ns\nns 60 A 192.0.2.99\n")
	a.start(a.Server, "knotd -c %s", a.write("knot.conf", fmt.Sprintf(`server:
  rundir: %s
  listen: %s@%d
  udp-workers: 1
  tcp-workers: 1
database:
  storage: %[1]s
zone:
  - domain: example
    storage: %[1]s
`, a.dir, a.server, servicePort)))
	// A resolver is known only after it has come by TCP.
	return a.querying("192.0.2.99", "dig -r +short +tries=1 +time=2 -p %d @%s ns.example", servicePort, a.server)
}

func (a *arena) rakNet() connect {
	library := os.Getenv("BALEEN_TEST_RAKNET")
	if library == "" {
		testbed.Missing(a.TB, "RakNet's library in BALEEN_TEST_RAKNET, which scripts/test sets")
	}
	a.start(a.Server, "node testdata/raknet.js %s serve %s %d", library, a.server, servicePort).prints("listening")
	return func(from testbed.Station) func() {
		client := a.start(from.Host, "node testdata/raknet.js %s connect %s %d", library, a.server, servicePort).prints("connected")
		return func() { client.tell(client) }
	}
}

func (a *arena) minecraft() connect {
	server, listener := mcserver.Server{ListPingHandler: struct {
		*mcserver.PingInfo
		*mcserver.PlayerList
	}{mcserver.NewPingInfo("the-server", mcserver.ProtocolVersion, chat.Text("hello"), nil), mcserver.NewPlayerList(10)}}, a.listenTCP(servicePort)
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go server.AcceptConn(mcnet.WrapConn(socket))
		}
	}()
	return func(from testbed.Station) func() {
		return func() {
			from.Do(func() {
				if status, _, err := bot.PingAndListTimeout(a.service().String(), patience); err != nil || !bytes.Contains(status, []byte("the-server")) {
					a.Fatalf("the status is %s (%v)", status, err)
				}
			})
		}
	}
}

// certificate returns the path of a file with a certificate that signs itself, and its key.
func (a *arena) certificate() string {
	testbed.NeedTool(a.TB, "openssl")
	a.Server.Run(fmt.Sprintf("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout %s -out %s", a.path("key"), a.path("cert")))
	return a.write("both.pem", a.read(a.path("cert"))+a.read(a.path("key")))
}

// dtls gives each client a server on a port of its own, since that takes only one.
func (a *arena) dtls() connect {
	pem, address := a.certificate(), a.service()
	return func(from testbed.Station) func() {
		server := a.start(a.Server, "openssl s_server -dtls -listen -cert %s -accept %s", pem, address).prints("ACCEPT")
		client := a.start(from.Host, "openssl s_client -dtls -connect %s", address).prints("Verify return code")
		address = netip.AddrPortFrom(a.server, address.Port()+1)
		return func() {
			client.tell(server)
			server.tell(client)
		}
	}
}

func (a *arena) quic() connect {
	const size = 4000
	pem := a.certificate()
	certificate, err := tls.LoadX509KeyPair(pem, pem)
	a.ok(err)
	config := &quic.Config{HandshakeTimeout: patience, MaxIdleTimeout: patience, TLSConfig: &tls.Config{
		Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13, NextProtos: []string{"echo"}, InsecureSkipVerify: true, //nolint:gosec // it is the test's own
	}}
	ctx, cancel := context.WithTimeout(a.Context(), patience)
	a.Cleanup(cancel)
	listen := func(on *testbed.Host, address netip.AddrPort) (endpoint *quic.Endpoint) {
		on.Do(func() { endpoint, err = quic.Listen("udp4", address.String(), config) })
		a.ok(err)
		a.Cleanup(func() { _ = endpoint.Close(ctx) }) // that has ended by now, so it waits for no peer
		return endpoint
	}
	server := listen(a.Server, a.service())
	return func(from testbed.Station) func() {
		client, err := listen(from.Host, netip.AddrPortFrom(from.Address, 0)).Dial(ctx, "udp4", a.service().String(), config)
		a.ok(err)
		accepted, err := server.Accept(ctx)
		a.ok(err)
		return func() {
			for _, ends := range [][2]*quic.Conn{{client, accepted}, {accepted, client}} {
				out, err := ends[0].NewSendOnlyStream(ctx)
				a.ok(err)
				_, err = out.Write(make([]byte, size))
				a.ok(err)
				a.ok(out.CloseWrite())
				in, err := ends[1].AcceptStream(ctx)
				a.ok(err)
				in.SetReadContext(ctx)
				_, err = io.ReadFull(in, make([]byte, size))
				a.ok(err)
			}
		}
	}
}

var inTunnel = netip.MustParseAddrPort("10.8.0.1:80")

// openVPN takes the option that protects the control channel, or none.
func openVPN(protection string) func(*arena) connect {
	return func(a *arena) connect {
		options := fmt.Sprintf("--dev tun --disable-dco --proto udp4 --port %d --ca %s --cert %[2]s --key %[2]s", servicePort, a.certificate())
		if testbed.NeedTool(a.TB, "openvpn"); protection != "" {
			a.Server.Run("openvpn --genkey secret " + a.path("secret"))
			options += fmt.Sprintf(" %s %s", protection, a.path("secret"))
		}
		const ready = "Initialization Sequence Completed"
		a.start(a.Server, "openvpn %s --server 10.8.0.0 255.255.255.0 --topology subnet --dh none --duplicate-cn", options).prints(ready)
		echo := a.echoAt(inTunnel)
		return func(from testbed.Station) func() {
			a.start(from.Host, "openvpn %s --client --nobind --remote %s", options, a.server).prints(ready)
			return echo(from)
		}
	}
}

// wireGuard configures its devices through their sockets, which all namespaces share. So the names are random.
func (a *arena) wireGuard() connect {
	type device struct {
		key       *ecdh.PrivateKey
		configure func(format string, args ...any)
	}
	add := func(on *testbed.Host, inside netip.Addr) (d device) {
		name := "wg" + strings.ToLower(rand.Text()[:12])
		a.start(on, "wireguard-go -f %s", name)
		d.configure = func(format string, args ...any) {
			var socket net.Conn
			a.eventually("wireguard-go listens", func() bool {
				var err error
				socket, err = net.Dial("unix", "/var/run/wireguard/"+name+".sock")
				return err == nil
			})
			a.keep(socket)
			a.send(socket, "set=1\n"+fmt.Sprintf(format, args...)+"\n\n")
			a.receive(socket, "errno=0\n\n")
		}
		var err error
		d.key, err = ecdh.X25519().GenerateKey(rand.Reader)
		a.ok(err)
		d.configure("private_key=%x\nlisten_port=%d", d.key.Bytes(), servicePort)
		on.AddAddress(name, netip.PrefixFrom(inside, 24))
		a.ok(on.Netlink.LinkSetUp(on.Link(name)))
		return d
	}
	server, echo, inside := add(a.Server, inTunnel.Addr()), a.echoAt(inTunnel), inTunnel.Addr()
	return func(from testbed.Station) func() {
		inside = inside.Next()
		client := add(from.Host, inside)
		server.configure("public_key=%x\nallowed_ip=%s/32", client.key.PublicKey().Bytes(), inside)
		client.configure("public_key=%x\nallowed_ip=%s/32\nendpoint=%s", server.key.PublicKey().Bytes(), inTunnel.Addr(), a.service())
		return echo(from)
	}
}
