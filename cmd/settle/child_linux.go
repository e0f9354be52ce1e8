package main

import "syscall"

// dieWithParent keeps the child from running on with nobody to renew its lease.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
