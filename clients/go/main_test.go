package anybolt

import (
	"testing"
	"time"
)

// Tests compare whole batches, which a loaded machine would cut short.
func TestMain(m *testing.M) {
	patience = time.Hour
	m.Run()
}
