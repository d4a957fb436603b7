package input

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/sluice/sluice/internal/deployment"
	"github.com/sluice/sluice/internal/retry"
)

const (
	s3Scheme = "s3://"
	// An object is fetched in ranges: read at a stream's pace, one response would be open for hours.
	rangeBytes = 4 << 20
)

type bucket struct {
	client *s3.Client
	name   string
}

func locateInS3(ctx context.Context, address string) (Source, error) {
	config, err := deployment.LoadAWS(ctx)
	if err != nil {
		return Source{}, err
	}
	name, key, _ := strings.Cut(strings.TrimPrefix(address, s3Scheme), "/")
	b := bucket{name: name, client: s3.NewFromConfig(config, func(o *s3.Options) { o.UsePathStyle = o.BaseEndpoint != nil })}
	objects, err := b.find(ctx, key)
	if err == nil && len(objects) == 0 {
		err = errors.New("there is no such object, and none with records under that prefix")
	}
	if err != nil {
		return Source{}, fmt.Errorf("%s: %w", address, err)
	}
	var source Source
	digest := sha256.New()
	for _, object := range objects {
		source.parts = append(source.parts, part{s3Scheme + name + "/" + *object.Key, b.reader(ctx, object)})
		_, _ = fmt.Fprintln(digest, *object.Key, aws.ToString(object.ETag), aws.ToInt64(object.Size)) // A hash takes everything.
	}
	source.Digest = func() (string, error) { return hex.EncodeToString(digest.Sum(nil)), nil }
	return source, nil
}

// find returns the object with a key, or else those that have records in the folder of that name.
func (b bucket) find(ctx context.Context, key string) ([]types.Object, error) {
	if key != "" && !strings.HasSuffix(key, "/") {
		out, err := retry.Fetch(ctx, retry.ForAWS(), func(ctx context.Context) (*s3.HeadObjectOutput, error) {
			return b.client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &b.name, Key: &key})
		})
		if err == nil {
			return []types.Object{{Key: &key, ETag: out.ETag, Size: out.ContentLength}}, nil
		}
		if _, absent := errors.AsType[*types.NotFound](err); !absent {
			return nil, err
		}
		key += "/"
	}
	var objects []types.Object
	for pages := s3.NewListObjectsV2Paginator(b.client, &s3.ListObjectsV2Input{Bucket: &b.name, Prefix: &key}); pages.HasMorePages(); {
		page, err := retry.Fetch(ctx, retry.ForAWS(), func(ctx context.Context) (*s3.ListObjectsV2Output, error) { return pages.NextPage(ctx) })
		if err != nil {
			return nil, err
		}
		objects = append(objects, page.Contents...)
	}
	if slices.ContainsFunc(objects, marksExport) {
		return b.dataOfExport(ctx, objects)
	}
	// Spark and Hadoop leave marks such as _SUCCESS beside their data.
	return slices.DeleteFunc(objects, func(o types.Object) bool {
		return aws.ToInt64(o.Size) == 0 || strings.IndexAny(path.Base(*o.Key), "_.") == 0
	}), nil
}

func (b bucket) reader(ctx context.Context, object types.Object) io.Reader {
	policy := retry.ForAWS()
	policy.Timeout = 2 * time.Minute
	return &objectReader{size: aws.ToInt64(object.Size), fetch: func(offset int64) ([]byte, error) {
		return retry.Fetch(ctx, policy, func(ctx context.Context) ([]byte, error) {
			wanted := fmt.Sprintf("bytes=%d-%d", offset, offset+rangeBytes-1)
			out, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: object.Key, IfMatch: object.ETag, Range: &wanted})
			if retry.HasCode(err, "PreconditionFailed") {
				return nil, errors.New("the object was replaced while it was being read")
			} else if err != nil {
				return nil, err
			}
			defer out.Body.Close()
			return io.ReadAll(out.Body)
		})
	}}
}

type objectReader struct {
	fetch        func(offset int64) ([]byte, error)
	offset, size int64
	fetched      bytes.Reader
}

func (r *objectReader) Read(p []byte) (int, error) {
	if r.fetched.Len() == 0 {
		r.fetched.Reset(nil)
		if r.offset >= r.size {
			return 0, io.EOF
		}
		data, err := r.fetch(r.offset)
		if err != nil || len(data) == 0 {
			return 0, cmp.Or(err, io.ErrUnexpectedEOF)
		}
		r.fetched.Reset(data)
		r.offset += int64(len(data))
	}
	return r.fetched.Read(p)
}
