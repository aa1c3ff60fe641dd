// Package noisy prints in each way that it can, and knows nothing of anybolt.
package noisy

// #include <stdio.h>
// static void shout(void) { puts("from C"); fflush(stdout); }
import "C"

import "fmt"

func init() { fmt.Println("from an early init") }

func Print() {
	fmt.Println("from Go")
	C.shout()
}
