package main

import (
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	idleAgent = "idle agent"
	// idleFor is long enough for the first request to be exported, and for the files to be polled.
	idleFor = 3 * time.Second
)

type idleSample struct{ startMillis, residentMiB float64 }

func idleTable(runs int, servers *servers) (markdownTable, error) {
	var samples []idleSample
	for range runs {
		s, err := measureIdle(servers)
		if err != nil {
			return markdownTable{}, fmt.Errorf("%s: %w", idleAgent, err)
		}
		log.Printf("%s: %+v", idleAgent, s)
		samples = append(samples, s)
	}
	return markdownTable{
		name:    "idle",
		columns: []string{"Collector", "Milliseconds to the first accepted request", "Resident MiB"},
		rows: [][]string{{
			idleAgent,
			shown("%.0f", medianOf(samples, func(s idleSample) float64 { return s.startMillis })),
			shown("%.1f", medianOf(samples, func(s idleSample) float64 { return s.residentMiB })),
		}},
	}, nil
}

// measureIdle starts examples/agent.yaml with empty storage, sends it one record, and lets it rest.
func measureIdle(servers *servers) (s idleSample, err error) {
	backEnd, err := startOTLPSink()
	if err != nil {
		return s, err
	}
	defer backEnd.stop()
	directory, directoryErr := os.MkdirTemp(servers.scratch, "agent")
	address, addressErr := freeAddress()
	request, requestErr := logsRequest(rand.New(rand.NewPCG(1, 2)), 0, 1)
	if err := errors.Join(directoryErr, addressErr, requestErr, provideBucket(servers.s3, "agent")); err != nil {
		return s, err
	}
	agent := exec.Command(freshet.argv[0], "--config", "examples/agent.yaml",
		"--set", "receivers.otlp.protocols.grpc.endpoint="+address,
		"--set", "receivers.otlp.protocols.http.endpoint=127.0.0.1:0",
		"--set", "extensions.health_check.endpoint=127.0.0.1:0",
		"--set", "service.telemetry.metrics.address=127.0.0.1:0",
		"--set", "exporters.otlp_grpc.tls.insecure=true",
		"--set", "exporters.awss3.s3uploader.endpoint="+servers.minio.String(),
		"--set", "exporters.awss3.s3uploader.s3_force_path_style=true")
	agent.Env = append(closedEnvironment(directory, servers.minio.String()),
		"S3_BUCKET=agent", "OTLP_ENDPOINT="+backEnd.address, "STATE_DIR="+directory+"/state", "LOG_FILES="+directory+"/*.log")
	var output strings.Builder
	agent.Stdout, agent.Stderr = &output, &output

	start := time.Now()
	if err := agent.Start(); err != nil {
		return s, err
	}
	sendErr := exportOnceUp(address, request)
	s.startMillis = time.Since(start).Seconds() * 1000
	time.Sleep(idleFor)
	var statusErr error
	s.residentMiB, statusErr = memoryMiB(agent.Process.Pid, "VmRSS")
	if backEnd.records.Load() != 1 {
		sendErr = errors.Join(sendErr, errors.New("the record did not arrive"))
	}
	if err := errors.Join(sendErr, statusErr, agent.Process.Signal(syscall.SIGTERM), agent.Wait()); err != nil {
		return s, fmt.Errorf("%w\n%s", err, &output)
	}
	return s, nil
}

func exportOnceUp(address string, request []byte) error {
	if err := awaitListener(address); err != nil {
		return err
	}
	connection, err := dialOTLP(address)
	if err != nil {
		return err
	}
	defer connection.Close()
	return export(connection, request)
}
