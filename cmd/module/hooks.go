//go:build linux

//nolint:revive // Envoy fixes the hooks' names and parameters, and cgo allows only one _ in each
package main

// #include <pthread.h>
// #include "abi.h"
import "C"

import (
	"runtime/cgo"
	"strings"
	"sync"

	"github.com/cupo-ratelimit/cupo/extauthz/module"
)

// abiVersion is that of Envoy 1.40. Envoy only logs it.
var abiVersion = C.CString("v0.2.0")

//export envoy_dynamic_module_on_program_init
func envoy_dynamic_module_on_program_init() *C.char {
	setUp()
	return abiVersion
}

//export cupo_on_exit
func cupo_on_exit() { host.Shutdown() }

// valueOf returns what a handle stands for.
func valueOf[T any](h C.handle) T { return cgo.Handle(h).Value().(T) }

// A null handle makes Envoy reject the configuration.
//
//export envoy_dynamic_module_on_http_filter_config_new
func envoy_dynamic_module_on_http_filter_config_new(envoyConfig C.object, _, flags C.text) C.handle {
	config, err := host.Open(strings.Clone(borrow(flags)))
	if err != nil {
		C.envoy_log(C.LOG_ERROR, lend("cupo: "+err.Error()))
		return 0
	}
	if !host.Validating {
		scheduler := C.new_config_scheduler(envoyConfig)
		C.schedule_config(scheduler, 0)
		C.delete_config_scheduler(scheduler)
	}
	return C.handle(cgo.NewHandle(config))
}

//export envoy_dynamic_module_on_http_filter_config_scheduled
func envoy_dynamic_module_on_http_filter_config_scheduled(C.object, C.handle, C.uint64_t) {
	envoyStarted()
}

//export envoy_dynamic_module_on_http_filter_config_destroy
func envoy_dynamic_module_on_http_filter_config_destroy(config C.handle) {
	if config != 0 { // it may be one that was rejected
		valueOf[*module.Config](config).Close()
		cgo.Handle(config).Delete()
	}
}

//export envoy_dynamic_module_on_http_filter_per_route_config_new
func envoy_dynamic_module_on_http_filter_per_route_config_new(_, policy C.text) C.handle {
	return C.handle(cgo.NewHandle(strings.Clone(borrow(policy))))
}

//export envoy_dynamic_module_on_http_filter_per_route_config_destroy
func envoy_dynamic_module_on_http_filter_per_route_config_destroy(policy C.handle) {
	cgo.Handle(policy).Delete()
}

// workers holds the *module.Worker of each thread that has had a request.
var workers sync.Map

func thisWorker() *module.Worker {
	thread := C.pthread_self()
	worker, found := workers.Load(thread)
	if !found {
		worker, _ = workers.LoadOrStore(thread, new(module.Worker))
	}
	return worker.(*module.Worker)
}

//export envoy_dynamic_module_on_http_filter_new
func envoy_dynamic_module_on_http_filter_new(config C.handle, filter C.object) C.handle {
	return C.handle(cgo.NewHandle(thisWorker().NewStream(valueOf[*module.Config](config).Filter, exchange{filter})))
}

//export envoy_dynamic_module_on_http_filter_request_headers
func envoy_dynamic_module_on_http_filter_request_headers(_ C.object, stream C.handle, endOfStream C.bool) C.int {
	valueOf[*module.Stream](stream).RequestHeaders()
	return C.HOLD_WITH_BODY
}

//export envoy_dynamic_module_on_http_filter_scheduled
func envoy_dynamic_module_on_http_filter_scheduled(_ C.object, stream C.handle, event C.uint64_t) {
	valueOf[*module.Stream](stream).Scheduled()
}

//export envoy_dynamic_module_on_http_filter_response_headers
func envoy_dynamic_module_on_http_filter_response_headers(_ C.object, stream C.handle, endOfStream C.bool) C.int {
	valueOf[*module.Stream](stream).ResponseHeaders()
	return C.CONTINUE
}

//export envoy_dynamic_module_on_http_filter_destroy
func envoy_dynamic_module_on_http_filter_destroy(stream C.handle) {
	valueOf[*module.Stream](stream).Close()
	cgo.Handle(stream).Delete()
}
