package demo

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

var (
	adjectives = strings.Fields(`async atomic binary cached dangling eager forked frozen hashed idle lazy
		masked nested null opaque packed racy salted signed sparse static sticky unsafe volatile`)
	nouns = strings.Fields(`badger beetle falcon ferret gecko heron ibex koala lemur lynx marmot moth
		newt ocelot otter panda puffin quokka raven shrimp squid stoat tapir walrus wombat yak`)
	crews = strings.Fields(`Bits Buffers Canaries Cookies Daemons Frames Gadgets Heaps Kernels Nonces
		Opcodes Packets Pointers Shells Sockets Stacks Threads Tokens`)
	categories = strings.Fields("crypto forensics misc pwn rev web")
)

func pick[T any](from []T) T { return from[rand.N(len(from))] }

func playerName() string {
	return fmt.Sprintf("%s_%s%02d", pick(adjectives), pick(nouns), rand.N(100))
}

func teamName() string {
	adjective := pick(adjectives)
	return strings.ToUpper(adjective[:1]) + adjective[1:] + " " + pick(crews)
}

func challengeName() string {
	return pick(categories) + "/" + pick(adjectives) + "-" + strings.ToLower(pick(crews))
}
