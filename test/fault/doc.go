// Package fault tests Settle's guarantees on real processes and real Redis,
// under injected faults. test/README.md describes the method.
//
//	SETTLE_FAULT_DURATION  the length of all the runs together; 15s if unset
//	SETTLE_FAULT_SEED      repeats a schedule of faults; random if unset
//	SETTLE_FAULT_MUTANTS   if set, checks the checker against broken builds
//	SETTLE_TEST_BINARY     a prebuilt settle command
package fault
