package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"anybolt"
)

func exactSink(_ context.Context, task *anybolt.Task) (anybolt.Sink, error) {
	var folder string
	err := task.Conf("test.folder", &folder)
	return anybolt.Sink{Begin: func(_ context.Context, name string) (anybolt.Transaction, error) {
		return &appending{path: filepath.Join(folder, name)}, nil
	}}, err
}

// appending is a transaction that adds one line to a file.
type appending struct {
	path string
	line line
}

type line struct {
	Number int64 `json:"number"`
	Values []any `json:"values"`
}

func (a *appending) StoredNumber(context.Context) (int64, error) {
	data, err := os.ReadFile(a.path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	data = bytes.TrimSpace(data)
	var last line
	err = json.Unmarshal(data[bytes.LastIndexByte(data, '\n')+1:], &last)
	return last.Number, err
}

func (a *appending) Store(_ context.Context, batch *anybolt.Batch, number int64) error {
	a.line.Number = number
	for tuple := range batch.All() {
		do, value, err := read(tuple)
		if err != nil {
			return err
		} else if do == "raise" {
			return errors.New("told to raise")
		}
		a.line.Values = append(a.line.Values, value)
	}
	return nil
}

func (a *appending) Commit() error {
	file, err := os.OpenFile(a.path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(a.line), file.Close())
}

func (a *appending) Rollback() error { return nil }
