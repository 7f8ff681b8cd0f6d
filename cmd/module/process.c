//go:build linux

// The two moments in the life of Envoy's process for which it has no hook.

#include <sys/prctl.h>

// This runs before Go's runtime starts, and lets timers be 1 ms late. threads.go says why.
__attribute__((constructor(101))) static void before_go_starts(void) { prctl(PR_SET_TIMERSLACK, 1000000); }

void cupo_on_exit(void);
__attribute__((destructor)) static void before_envoy_exits(void) { cupo_on_exit(); }
