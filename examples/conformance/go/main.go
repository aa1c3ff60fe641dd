// The test program of protocol_spec/TEST_PROGRAM.md.
//
//	go build -o program . && anybolt conform client --manifest manifest.toml -- ./program
package main

import (
	"log"
	"os"

	"anybolt"
)

func main() {
	role := os.Getenv("ANYBOLT_TEST_ROLE")
	component := anybolt.Components{
		"bolt":           anybolt.NewBolt(bolt),
		"manual-bolt":    anybolt.NewBolt(manualBolt),
		"column-bolt":    anybolt.NewBolt(columnBolt),
		"spout":          anybolt.NewSpout(spout),
		"bare-spout":     anybolt.NewSpout(bareSpout),
		"position-spout": anybolt.NewPositionSpout(positionSpout),
		"exact-sink":     anybolt.NewSink(exactSink),
	}[role]
	if component == nil {
		log.Fatalf("ANYBOLT_TEST_ROLE is %q, which this program does not have", role)
	}
	anybolt.Run(component)
}
