package value

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"testing"

	"anybolt/internal/vectors"
)

// untag turns the decoded form of a vector into what ReadAny should give.
func untag(v any) any {
	unbase := func(v any) []byte {
		data, _ := base64.StdEncoding.DecodeString(v.(string))
		return data
	}
	switch v := v.(type) {
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		f, _ := v.Float64()
		return f
	case []any:
		for i := range v {
			v[i] = untag(v[i])
		}
	case map[string]any:
		for key, item := range v {
			switch key {
			case "$int":
				n, _ := new(big.Int).SetString(item.(string), 10)
				if n.IsInt64() {
					return n.Int64()
				}
				return n
			case "$float":
				f, _ := strconv.ParseFloat(item.(string), 64)
				return f
			case "$bytes":
				return unbase(item)
			case "$ext":
				return Ext{int8(untag(item.([]any)[0]).(int64)), unbase(item.([]any)[1])}
			case "$map":
				var pairs Pairs
				for _, pair := range untag(item).([]any) {
					pairs = append(pairs, Pair{pair.([]any)[0], pair.([]any)[1]})
				}
				return pairs.simplest()
			}
			v[key] = untag(item)
		}
	}
	return v
}

// show spells a value with all of its types, so that 1 and 1.0 differ, and NaN equals itself.
func show(v any) string {
	switch v := v.(type) {
	case []any:
		var items []string
		for _, item := range v {
			items = append(items, show(item))
		}
		return fmt.Sprint("list", items)
	case map[string]any:
		items := map[string]string{}
		for key, item := range v {
			items[key] = show(item)
		}
		return fmt.Sprint(items)
	case Pairs:
		var items []any
		for _, pair := range v {
			items = append(items, pair.Key, pair.Value)
		}
		return "pairs" + show(items)
	}
	return fmt.Sprintf("%T(%v)", v, v)
}

func expected(t *testing.T, vector vectors.Vector) any {
	var v any
	decoder := json.NewDecoder(bytes.NewReader(vector.Value))
	decoder.UseNumber()
	if err := decoder.Decode(&v); err != nil {
		t.Fatal(err)
	}
	return untag(v)
}

func expectToRead(t *testing.T, b []byte, err error, want any) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if got, rest, err := ReadAny(b); err != nil || len(rest) > 0 || show(got) != show(want) {
		t.Fatalf("%x gives %s and %v, not %s", b, show(got), err, show(want))
	}
}

func TestVectorsAreReadAndWritten(t *testing.T) {
	for _, list := range []string{"values", "spellings"} {
		for _, vector := range vectors.Load(t, "values.json", list) {
			t.Run(vector.Name, func(t *testing.T) {
				if vector.Name == "a lone surrogate" {
					if _, err := FromJSON(nil, []byte(*vector.JSON)); err == nil {
						t.Fatal("it was altered")
					}
					return
				}
				want := expected(t, vector)
				if vector.Msgpack != nil {
					expectToRead(t, vectors.Hex(t, *vector.Msgpack), nil, want)
				}
				if vector.JSON != nil {
					b, err := FromJSON(nil, []byte(*vector.JSON))
					expectToRead(t, b, err, want)
				}
				written, err := Append(nil, want)
				expectToRead(t, written, err, want)
				spelled, _, err := AppendJSON(nil, written)
				if list == "values" && (err == nil) != (vector.JSON != nil) {
					t.Fatalf("in JSON it is %s, %v", spelled, err)
				} else if err == nil {
					b, err := FromJSON(nil, spelled)
					expectToRead(t, b, err, want)
				}
			})
		}
	}
}

func TestKeysHaveTheBytesOfTheVectors(t *testing.T) {
	for _, vector := range vectors.Load(t, "values.json", "values") {
		// A whole float becomes an integer, and maps and custom types are no keys.
		if vector.Msgpack == nil || bytes.ContainsAny(vector.Value, "{") && !bytes.Contains(vector.Value, []byte(`{"$int`)) {
			continue
		} else if _, isMap := expected(t, vector).(map[string]any); isMap {
			continue
		}
		written, _ := Append(nil, expected(t, vector))
		if key, _, err := AppendKey(nil, written); err != nil || !bytes.Equal(key, vectors.Hex(t, *vector.Msgpack)) {
			t.Errorf("%s: %x, %v", vector.Name, key, err)
		}
	}
}

func TestInvalidVectorsAreRefused(t *testing.T) {
	for _, vector := range vectors.Load(t, "values.json", "invalid") {
		if vector.JSON != nil {
			if _, err := FromJSON(nil, []byte(*vector.JSON)); err == nil {
				t.Errorf("%s passes as JSON", vector.Name)
			}
		}
		if vector.Msgpack != nil {
			first, rest, err := Split(vectors.Hex(t, *vector.Msgpack))
			if err == nil {
				_, _, err = ReadAny(first)
			}
			if err == nil && len(rest) == 0 {
				t.Errorf("%s passes as msgpack", vector.Name)
			}
		}
	}
}

// FuzzRead starts from each vector, and from copies with one byte changed by a fixed rule.
func FuzzRead(f *testing.F) {
	for _, vector := range vectors.Load(f, "values.json", "values") {
		if vector.Msgpack == nil {
			continue
		}
		b := vectors.Hex(f, *vector.Msgpack)
		f.Add(b)
		for i := range min(len(b), 12) {
			changed := bytes.Clone(b)
			changed[i] += byte(1 + 37*i)
			f.Add(changed)
		}
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		b, _, err := Split(b)
		if err != nil {
			return
		}
		// These may refuse it, but must not panic.
		for _, target := range []any{new(order), new(uint8), new(float32), new([2]string), new(map[any]int), new(Pairs)} {
			_ = Decode(b, target)
		}
		if key, _, err := AppendKey(nil, b); err == nil {
			if again, _, _ := AppendKey(nil, key); !bytes.Equal(key, again) {
				t.Fatalf("the key %x becomes %x", key, again)
			}
		}
		v, _, err := ReadAny(b)
		if err != nil {
			return
		}
		written, err := Append(nil, v)
		if err != nil && strings.Contains(err.Error(), "nests") {
			return
		}
		expectToRead(t, written, err, v)
		if spelled, _, err := AppendJSON(nil, written); err == nil {
			written, err = FromJSON(nil, spelled)
			expectToRead(t, written, err, v)
		}
	})
}
