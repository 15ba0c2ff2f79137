package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"go.opentelemetry.io/collector/pdata/plog"
	"golang.org/x/sync/errgroup"
)

// archiveStart is where scripts/make-archive begins.
var archiveStart = time.Date(2024, 3, 1, 13, 0, 0, 0, time.UTC)

// completeKey is written last, so that an interrupted upload is made again.
const completeKey = ".complete"

type archive struct {
	name, signal                string
	objects, records, perMinute int
	// days is how many times the generated files are uploaded, each time under the next day and with later times.
	days     int
	protobuf bool
	// further is how many more copies of its resources each document holds.
	further int
	// line writes one record of another writer's format. It is nil for OTLP.
	line func(*rand.Rand, time.Time, int) []byte
}

func (a archive) asProtobuf() archive {
	a.protobuf = true
	return a
}

func (a archive) repeated(days int) archive {
	a.days = days
	return a
}

func (a archive) joined(copies int) archive {
	a.further = copies - 1
	return a
}

func (a archive) total() int { return a.objects * a.records * a.days * (a.further + 1) }

func (a archive) minutes() int { return (a.days-1)*24*60 + (a.objects+a.perMinute-1)/a.perMinute }

func (a archive) directory() string { return filepath.Join(workDirectory, "archives", a.name) }

func (a archive) bucket() string {
	return fmt.Sprintf("%s-%d-%t", a.name, a.days*(a.further+1), a.protobuf)
}

func (a archive) files() ([]string, error) {
	return filepath.Glob(filepath.Join(a.directory(), "*/*/*/*/*/*.gz"))
}

func provideBucket(client *s3.Client, name string) error {
	_, err := client.HeadBucket(context.Background(), &s3.HeadBucketInput{Bucket: &name})
	if err != nil {
		_, err = client.CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: &name})
	}
	return err
}

// provide generates and uploads the archive, unless an earlier run has.
func (a archive) provide(client *s3.Client) error {
	if err := a.generate(); err != nil {
		return err
	}
	ctx, bucket := context.Background(), aws.String(a.bucket())
	if _, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: bucket, Key: aws.String(completeKey)}); err == nil {
		return nil
	}
	log.Printf("uploading %s", *bucket)
	if err := provideBucket(client, *bucket); err != nil {
		return err
	}
	put := func(key string, body []byte) error {
		_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: &key, Body: bytes.NewReader(body)})
		return err
	}
	files, err := a.files()
	if err != nil {
		return err
	}
	var uploads errgroup.Group
	uploads.SetLimit(8)
	for _, file := range files {
		uploads.Go(func() error {
			key, body, err := a.object(file)
			for day := 1; day <= a.days && err == nil; day++ {
				var moved []byte
				if moved, err = withLaterTimes(body, day-1); err == nil {
					err = put(strings.Replace(key, "day=01", fmt.Sprintf("day=%02d", day), 1), moved)
				}
			}
			return err
		})
	}
	if err := uploads.Wait(); err != nil {
		return err
	}
	return put(completeKey, nil)
}

// withLaterTimes moves every time of a gzipped object by steps of a million seconds, so that its records are new ones.
func withLaterTimes(object []byte, steps int) ([]byte, error) {
	if steps == 0 {
		return object, nil
	}
	text, err := gunzipped(object)
	if err != nil {
		return nil, err
	}
	const field = `UnixNano":"%d`
	millions := int(archiveStart.Unix() / 1e6)
	text = bytes.ReplaceAll(text, fmt.Appendf(nil, field, millions), fmt.Appendf(nil, field, millions+steps))
	return gzipped(text)
}

// withCopies makes one document of several gzip members, in which the resources come further times more.
func withCopies(object []byte, further int) ([]byte, error) {
	text, err := gunzipped(object)
	if err != nil {
		return nil, err
	}
	start, end := bytes.IndexByte(text, '[')+1, bytes.LastIndexByte(text, ']')
	head, headErr := gzipped(text[:start])
	resources, resourcesErr := gzipped(text[start:end])
	comma, commaErr := gzipped([]byte(","))
	tail, tailErr := gzipped(text[end:])
	copies := bytes.Repeat(slices.Concat(comma, resources), further)
	return slices.Concat(head, resources, copies, tail), errors.Join(headErr, resourcesErr, commaErr, tailErr)
}

func gzipped(text []byte) ([]byte, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write(text)
	err = errors.Join(err, writer.Close())
	return packed.Bytes(), err
}

func gunzipped(object []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(object))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

func (a archive) generate() error {
	if _, err := os.Stat(a.directory()); err == nil {
		return nil
	}
	log.Printf("generating %s", a.name)
	partial := a.directory() + ".part"
	if a.line != nil {
		return errors.Join(a.writeLines(partial), os.Rename(partial, a.directory()))
	}
	command := exec.Command("scripts/make-archive", partial, "--signal", a.signal, "--objects", strconv.Itoa(a.objects),
		"--records", strconv.Itoa(a.records), "--per-minute", strconv.Itoa(a.perMinute))
	command.Stderr = os.Stderr
	if err := command.Run(); err != nil {
		return err
	}
	return os.Rename(partial, a.directory())
}

func (a archive) object(file string) (key string, body []byte, err error) {
	key = strings.TrimPrefix(file, a.directory()+"/")
	if body, err = os.ReadFile(file); err == nil && a.further > 0 {
		body, err = withCopies(body, a.further)
	}
	if err != nil || !a.protobuf {
		return key, body, err
	}
	body, err = logsAsProtobuf(body)
	return strings.Replace(key, ".json.gz", ".binpb", 1), body, err
}

func logsAsProtobuf(gzipJSON []byte) ([]byte, error) {
	text, err := gunzipped(gzipJSON)
	if err != nil {
		return nil, err
	}
	records, err := (&plog.JSONUnmarshaler{}).UnmarshalLogs(text)
	if err != nil {
		return nil, err
	}
	return (&plog.ProtoMarshaler{}).MarshalLogs(records)
}

// gunzip is the yardstick: gzip -dc on the same files, into /dev/null.
func (a archive) gunzip() (sample, error) {
	files, err := a.files()
	if err != nil {
		return sample{}, err
	}
	command := exec.Command("xargs", "-0", "gzip", "-dc")
	command.Stdin = strings.NewReader(strings.Repeat(strings.Join(files, "\x00")+"\x00", a.days*(a.further+1)))
	if err := command.Run(); err != nil {
		return sample{}, fmt.Errorf("gzip: %w", err)
	}
	return sample{cpu: cpuSeconds(command.ProcessState)}, nil
}
