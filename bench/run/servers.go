package main

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

const accessKey, secretKey = "freshet-bench", "freshet-bench-secret"

// servers are MinIO and the ClickHouse engine, on loopback.
type servers struct {
	minio, engine *url.URL
	s3            *s3.Client
	processes     []*exec.Cmd
	scratch       string
}

func startServers() (*servers, error) {
	s := &servers{scratch: filepath.Join(workDirectory, "scratch")}
	if err := errors.Join(os.RemoveAll(s.scratch), os.MkdirAll(s.scratch, 0o755)); err != nil {
		return nil, err
	}
	var minioErr, engineErr error
	s.minio, minioErr = s.start("/minio/health/cluster", func(address *url.URL) *exec.Cmd {
		command := exec.Command(".servers/bin/minio", "server", "--address", address.Host, workDirectory+"/minio")
		command.Env = append(os.Environ(),
			"MINIO_ROOT_USER="+accessKey, "MINIO_ROOT_PASSWORD="+secretKey, "MINIO_BROWSER=off", "MINIO_UPDATE=off",
			"MINIO_SCANNER_SPEED=slowest")
		return command
	})
	s.engine, engineErr = s.start("/", func(address *url.URL) *exec.Cmd {
		return exec.Command(".servers/venv/bin/python", "scripts/clickhouse-http",
			"--port", address.Port(), "--data", s.scratch+"/engine")
	})
	if err := errors.Join(minioErr, engineErr); err != nil {
		s.stop()
		return nil, err
	}
	s.s3 = s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: aws.String(s.minio.String()), UsePathStyle: true,
		Credentials: credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
	})
	return s, nil
}

func (s *servers) start(healthPath string, command func(address *url.URL) *exec.Cmd) (*url.URL, error) {
	host, err := freeAddress()
	if err != nil {
		return nil, err
	}
	address := &url.URL{Scheme: "http", Host: host}
	process := command(address)
	if err := process.Start(); err != nil {
		return nil, err
	}
	s.processes = append(s.processes, process)
	for range 600 {
		if answer, err := http.Get(address.String() + healthPath); err == nil {
			answer.Body.Close()
			if answer.StatusCode == http.StatusOK {
				return address, nil
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil, fmt.Errorf("%s does not answer", process)
}

func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}

func (s *servers) stop() {
	for _, process := range s.processes {
		_ = process.Process.Kill()
		_ = process.Wait()
	}
}

// forwardTo leaves the Host header alone, because S3 signatures cover it.
func forwardTo(target *url.URL) http.Handler {
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}
	return proxy
}

func delayed(latency time.Duration, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(latency)
		next.ServeHTTP(w, r)
	})
}
