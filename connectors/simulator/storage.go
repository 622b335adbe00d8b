package simulator

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"
)

// StoreFile writes data to the machine's storage under name.
func (m *Machine) StoreFile(name string, data []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.files[name] = data
}

// ReadFile returns the stored file called name. The caller must not modify the bytes.
func (m *Machine) ReadFile(name string) ([]byte, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	data, ok := m.files[name]
	return data, ok
}

// DeleteFile removes the stored file called name, and reports whether it existed.
func (m *Machine) DeleteFile(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, ok := m.files[name]
	delete(m.files, name)
	return ok
}

// ListFiles returns the sorted names of the stored files.
func (m *Machine) ListFiles() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.listFileNames()
}

func (m *Machine) listFileNames() []string { return slices.Sorted(maps.Keys(m.files)) }

// ReceiveUpload returns the content of r up to EOF. The faults SlowUpload and StalledUpload throttle the read.
func (m *Machine) ReceiveUpload(ctx context.Context, r io.Reader) ([]byte, error) {
	const tickInterval, slowBytesPerTick = 20 * time.Millisecond, 1500
	m.RecordCommand("upload")
	var data bytes.Buffer
	for {
		chunkSize := int64(64 << 10)
		if isStalled := m.HasFault(StalledUpload); isStalled || m.HasFault(SlowUpload) {
			select {
			case <-ctx.Done():
				return nil, ctx.Err()
			case <-time.After(tickInterval):
			}
			if isStalled {
				continue
			}
			chunkSize = slowBytesPerTick
		}
		if _, err := io.CopyN(&data, r, chunkSize); errors.Is(err, io.EOF) {
			return data.Bytes(), nil
		} else if err != nil {
			return nil, err
		}
	}
}

// StoreUpload stores data under name, corrupted by TruncatedUpload or SwappedUpload if active, and returns the stored
// size.
func (m *Machine) StoreUpload(name string, data []byte) int {
	if m.HasFault(TruncatedUpload) {
		data = data[:len(data)/2]
	}
	if m.HasFault(SwappedUpload) {
		data = bytes.Repeat([]byte{';'}, len(data))
	}
	m.StoreFile(name, data)
	return len(data)
}
