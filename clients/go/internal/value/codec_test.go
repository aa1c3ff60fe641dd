package value

import (
	"bytes"
	"math"
	"math/big"
	"math/rand"
	"reflect"
	"strings"
	"testing"
	"testing/quick"
	"time"
)

type audit struct {
	At time.Time `anybolt:"at"`
}

type order struct {
	audit
	ID     uint64             `anybolt:"id"`
	Prices map[string]float64 `anybolt:"prices"`
	Next   *order             `anybolt:"next"`
	Total  *big.Int
	Cache  func() `anybolt:"-"`
}

func encode(t *testing.T, v any) []byte {
	t.Helper()
	b, err := Append(nil, v)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func expectError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("the error is %v, not one with %q", err, part)
	}
}

func TestRandomValuesComeBackEqual(t *testing.T) {
	type row struct {
		Small  int8
		Large  uint64
		Signed int64
		Single float32
		Double float64
		Text   string
		Data   []byte
		Hash   [4]byte
		Pair   [2]*int
		Nested map[int16][]struct{ Flag bool }
	}
	same := func(sent row) bool {
		var got row
		return Decode(encode(t, sent), &got) == nil && reflect.DeepEqual(sent, got)
	}
	if err := quick.Check(same, &quick.Config{MaxCount: 50, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Fatal(err)
	}
}

func TestAStructIsAMapByItsTags(t *testing.T) {
	sent := order{ID: 7, Prices: map[string]float64{"tea": 2, "b": 0.5}, Total: new(big.Int).Lsh(big.NewInt(-1), 70)}
	sent.At = time.Date(2026, 3, 1, 0, 0, 0, 5, time.UTC)
	spelled, _, _ := AppendJSON(nil, encode(t, sent))
	want := `{"at":"2026-03-01T00:00:00.000000005Z","id":7,"prices":{"b":0.5,"tea":2.0},"next":null,"Total":-1180591620717411303424}`
	if string(spelled) != want {
		t.Fatal(string(spelled))
	}
	var got order
	if err := Decode(encode(t, sent), &got); err != nil || !reflect.DeepEqual(sent, got) {
		t.Fatal(got, err)
	}
	other := map[string]any{"total": 1, "ID": 2, "unknown": []int{1}}
	if err := Decode(encode(t, other), &got); err != nil || !reflect.DeepEqual(got, order{Total: big.NewInt(1)}) {
		t.Fatal(got, err)
	}
}

func TestANumberChangesTypeOnlyIfItStaysEqual(t *testing.T) {
	var whole int
	var real float64
	if Decode(encode(t, 3.0), &whole) != nil || Decode(encode(t, 1<<53), &real) != nil || whole != 3 || real != 1<<53 {
		t.Fatal(whole, real)
	}
	for _, it := range []struct {
		sent, target any
		want         string
	}{
		{1.5, new(int), "not a whole number"},
		{math.NaN(), new(int), "not a whole number"},
		{1e19, new(int64), "does not fit in int64"},
		{128, new(int8), "does not fit in int8"},
		{-1, new(uint), "does not fit in uint"},
		{256, new(uint8), "does not fit in uint8"},
		{0.1, new(float32), "does not fit in float32"},
		{1<<53 + 1, new(float64), "more digits"},
		{"1", new(int), "it is text, not an integer"},
		{nil, new(string), "it is null, not text"},
		{[]byte("a"), new(string), "it is bytes, not text"},
		{"a", new([]byte), "it is text, not bytes"},
		{[]int{1}, new([2]int), "its length is 1"},
		{[]any{1, true}, new([]int), "item 1: it is a boolean"},
		{Pairs{{[]int{1}, 2}}, new(map[any]int), "use anybolt.Pairs"},
		{1, new(error), "the interface error"},
	} {
		expectError(t, Decode(encode(t, it.sent), it.target), it.want)
	}
}

func TestWhatHasNoEncodingIsRefused(t *testing.T) {
	loop, ring := []any{nil}, &order{}
	loop[0], ring.Next = loop, ring
	var pointer any
	pointer = &pointer
	for want, v := range map[string]any{
		"chan int has no encoding": make(chan int),
		"not UTF-8":                []string{"\xff"},
		"not exported":             struct{ total int }{1},
		"nests more than 200":      loop,
		"holds itself":             ring,
		"use what it points to":    pointer,
		"also has the name": struct {
			A int `anybolt:"B"`
			B int
		}{},
	} {
		_, err := Append(nil, v)
		expectError(t, err, want)
	}
}

func TestValuesNestExactlyAsDeepAsTheProtocolAllows(t *testing.T) {
	var v any = 1
	for range MaxDepth {
		v = []any{v}
	}
	encode(t, v)
	_, err := Append(nil, map[string]any{"a": v})
	expectError(t, err, "nests")
}

func TestRawAndPairsKeepAMapsOrder(t *testing.T) {
	const source = `{"b":1,"a":[1.0,"\\ud800"]}`
	b, err := FromJSON(nil, []byte(source))
	for _, target := range []any{new(Raw), new(Pairs)} {
		if err != nil || Decode(b, target) != nil {
			t.Fatal(err)
		}
		if spelled, _, _ := AppendJSON(nil, encode(t, target)); string(spelled) != source {
			t.Errorf("%T gives %s", target, spelled)
		}
	}
}

func TestJSONRefusesAnIntegerThatReadersWouldNotTake(t *testing.T) {
	limit := new(big.Int).Exp(big.NewInt(10), big.NewInt(maxDigits), nil)
	_, _, err := AppendJSON(nil, encode(t, limit))
	expectError(t, err, "4300 digits")
	if _, _, err = AppendJSON(nil, encode(t, limit.Sub(big.NewInt(1), limit))); err != nil {
		t.Fatal(err)
	}
}

func TestEqualKeysHaveEqualBytes(t *testing.T) {
	key := func(b []byte) []byte {
		key, _, err := AppendKey(nil, b)
		if err != nil {
			t.Fatal(err)
		}
		return key
	}
	wide := []byte{0xdc, 0, 2, 0xd1, 0, 200, 0xdb, 0, 0, 0, 1, 'a'}
	for _, pair := range [][2][]byte{
		{wide, encode(t, []any{200.0, "a"})},
		{encode(t, math.Copysign(0, -1)), encode(t, uint8(0))},
		{encode(t, math.Pow(2, 70)), encode(t, new(big.Int).Lsh(big.NewInt(1), 70))},
	} {
		if !bytes.Equal(key(pair[0]), key(pair[1])) {
			t.Errorf("%x and %x are two keys", pair[0], pair[1])
		}
	}
	for _, v := range []any{math.NaN(), []any{map[string]int{}}, Ext{Code: 16}} {
		_, _, err := AppendKey(nil, encode(t, v))
		expectError(t, err, "cannot be a state key")
	}
}
