package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
)

// pinTo confines this process to one core, until release is called.
func pinTo(core string) (release func() error, err error) {
	before, err := processStatus(os.Getpid(), "Cpus_allowed_list")
	if err != nil {
		return nil, err
	}
	threads := runtime.GOMAXPROCS(1)
	return func() error {
		runtime.GOMAXPROCS(threads)
		return allowCores(before)
	}, allowCores(core)
}

func allowCores(list string) error {
	output, err := exec.Command("taskset", "--all-tasks", "--cpu-list", "--pid", list, strconv.Itoa(os.Getpid())).CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}

// processStatus gives the first word of one of the kernel's facts about a living process.
func processStatus(pid int, name string) (word string, err error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return "", err
	}
	_, rest, _ := strings.Cut(string(status), name+":")
	_, err = fmt.Sscan(rest, &word)
	return word, err
}
