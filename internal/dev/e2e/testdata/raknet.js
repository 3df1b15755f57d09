// node raknet.js LIBRARY serve|connect ADDRESS PORT
// The server echoes messages. The client sends each line of its input, and prints what comes back.
const [library, role, address, port] = process.argv.slice(2)
const { RakClient, RakServer } = require(library)
const accepted = 16, firstOfUser = 134, immediate = 0, reliableOrdered = 3

if (role === 'serve') {
  const server = new RakServer(address, +port, { maxConnections: 1000 })
  server.listen(packets => {
    for (const [message, peer] of packets) {
      const [host, peerPort] = peer.split('/')
      if (new Uint8Array(message)[0] >= firstOfUser) server.send(host, +peerPort, message, immediate, reliableOrdered, 0, false)
    }
  })
  console.log('listening')
} else {
  const client = new RakClient(address, +port, {})
  client.listen(messages => {
    for (const message of messages.map(m => Buffer.from(m))) {
      if (message[0] === accepted) console.log('connected')
      if (message[0] >= firstOfUser) console.log(message.subarray(1).toString())
    }
  }, {})
  client.connect({})
  require('readline').createInterface(process.stdin).on('line', line => {
    client.send(new Uint8Array([firstOfUser, ...Buffer.from(line)]).buffer, immediate, reliableOrdered, 0, false)
  })
}
