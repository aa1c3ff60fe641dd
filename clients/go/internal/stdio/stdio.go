// Package stdio takes standard input and output for the protocol, so that nothing else can touch them.
//
// It must import only syscall. Go initialises packages in the order of their paths, each as soon as its
// imports are ready, so this one comes before os, and thus before any package that can print.
package stdio

import "syscall"

var (
	taken         bool
	input, output int
	failure       error
)

func init() {
	if value, _ := syscall.Getenv("ANYBOLT_STDIO"); value == "1" {
		Take()
	}
}

// Take returns private descriptors for what were standard input and output. From then on, standard
// input is empty and standard output goes to standard error, for C code and child processes too.
func Take() (in, out int, err error) {
	if !taken {
		taken = true
		failure = move()
	}
	return input, output, failure
}

func move() (err error) {
	if input, err = private(syscall.Stdin); err != nil {
		return err
	}
	if output, err = private(syscall.Stdout); err != nil {
		return err
	}
	empty, err := syscall.Open("/dev/null", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(empty)
	if err := dup2(empty, syscall.Stdin); err != nil {
		return err
	}
	if err := dup2(syscall.Stderr, syscall.Stdout); err != nil {
		return err
	}
	// A child that also has this package keeps its own streams.
	return syscall.Unsetenv("ANYBOLT_STDIO")
}

// private returns a copy that children do not inherit.
func private(fd int) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	copied, err := syscall.Dup(fd)
	if err == nil {
		syscall.CloseOnExec(copied)
	}
	return copied, err
}
