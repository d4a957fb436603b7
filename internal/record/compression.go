package record

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// Compression is a way in which records and files are compressed.
type Compression string

// The compressions that Sluice reads.
const (
	Gzip Compression = "gzip"
	Zlib Compression = "zlib"
	Zstd Compression = "zstd"
)

// CompressionOf recognises compressed data by its first four bytes.
func CompressionOf(data []byte) (_ Compression, compressed bool) {
	switch {
	case bytes.HasPrefix(data, []byte{0x1F, 0x8B}):
		return Gzip, true
	case bytes.HasPrefix(data, []byte{0x28, 0xB5, 0x2F, 0xFD}):
		return Zstd, true
	case len(data) >= 2 && isZlibHeader(binary.BigEndian.Uint16(data)):
		return Zlib, true
	}
	return "", false
}

// isZlibHeader follows RFC 1950: deflate, a window of up to 32 KiB, no dictionary, and a multiple of 31.
func isZlibHeader(header uint16) bool { return header&0x8F20 == 0x0800 && header%31 == 0 }

// NewReader inflates what it reads from compressed.
func (c Compression) NewReader(compressed io.Reader) (io.ReadCloser, error) {
	switch c {
	case Gzip:
		return gzip.NewReader(compressed)
	case Zlib:
		return zlib.NewReader(compressed)
	default:
		decoder, known := zstdDecoders.Get().(*zstd.Decoder)
		if known {
			return zstdReader{decoder}, decoder.Reset(compressed)
		}
		decoder, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(MaxInflatedBytes))
		return zstdReader{decoder}, err
	}
}

// zstdDecoders are reused, because each allocates the whole window that a frame declares, however small the frame is.
var zstdDecoders sync.Pool

type zstdReader struct{ decoder *zstd.Decoder }

func (r zstdReader) Read(p []byte) (int, error) {
	n, err := r.decoder.Read(p)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = fmt.Errorf("it needs a window of more than %d MiB: compress at level 19 or below, without --long", MaxInflatedBytes>>20)
	}
	return n, err
}

func (r zstdReader) Close() error {
	defer zstdDecoders.Put(r.decoder)
	return r.decoder.Reset(nil)
}

// inflate returns up to limit bytes of data's content, and what it got so far with an error.
func (c Compression) inflate(data []byte, limit int) (inflated []byte, err error) {
	compressed := bytes.NewReader(data)
	// Streams can stand back to back. The readers of gzip and zstd go on by themselves, but zlib's needs this loop.
	for compressed.Len() > 0 && len(inflated) < limit {
		reader, err := c.NewReader(compressed)
		if err != nil {
			return inflated, err
		}
		content, err := io.ReadAll(io.LimitReader(reader, int64(limit-len(inflated))))
		_ = reader.Close() // Close would only repeat the error of ReadAll.
		// Appending also sheds the spare room that ReadAll leaves, which is many times a small record.
		inflated = append(inflated, content...)
		if err != nil {
			return inflated, err
		}
	}
	return inflated, nil
}
