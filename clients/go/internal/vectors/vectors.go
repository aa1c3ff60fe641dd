// Package vectors reads the protocol's example bytes, for tests in a checkout of anybolt.
package vectors

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"testing"
)

// A Vector is described in protocol_spec/vectors/README.md.
type Vector struct {
	Name, Sender         string
	Value, Message, Rows json.RawMessage
	JSON, Msgpack, Batch *string
}

// Load returns a list of a file, from a package in the folder internal.
func Load(t testing.TB, file, list string) []Vector {
	var lists map[string][]Vector
	data, err := os.ReadFile("../../../../protocol_spec/vectors/" + file)
	if err == nil {
		err = json.Unmarshal(data, &lists)
	}
	if err != nil || len(lists[list]) == 0 {
		t.Fatalf("no %s in %s: %v", list, file, err)
	}
	return lists[list]
}

// Hex decodes a vector's bytes.
func Hex(t testing.TB, digits string) []byte {
	data, err := hex.DecodeString(digits)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
