// What cupo uses of Envoy's interface for dynamic modules. The specification is
// source/extensions/dynamic_modules/abi/abi.h in Envoy's repository.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Envoy gives each kind of pointer, buffer and enum a type of its own. Only their layout matters here.
typedef struct { const char *data; size_t size; } text;
typedef struct { text name, value; } header;
// A handle is the pointer-sized value by which Envoy refers to something of the module's.
typedef uintptr_t handle;
// An object is a pointer to something of Envoy's. As an integer, it is spared cgo's check on each call.
typedef uintptr_t object;

enum { REQUEST_HEADERS = 0, RESPONSE_HEADERS = 2 };
enum { CONTINUE = 0, HOLD_WITH_BODY = 4 }; // what a hook returns; the second is "stop all and watermark"
enum { LOG_ERROR = 4 };
enum { ATTRIBUTE_SOURCE_ADDRESS = 24 };

// ENVOY declares one of Envoy's functions under a shorter name.
#define ENVOY(name) __asm__("envoy_dynamic_module_callback_" #name)

void envoy_log(int level, text message) ENVOY(log);
uint32_t worker_count(void) ENVOY(get_concurrency);
bool is_validating(void) ENVOY(is_validation_mode);

object new_config_scheduler(object config) ENVOY(http_filter_config_scheduler_new);
void schedule_config(object scheduler, uint64_t event) ENVOY(http_filter_config_scheduler_commit);
void delete_config_scheduler(object scheduler) ENVOY(http_filter_config_scheduler_delete);

size_t count_headers(object filter, int which) ENVOY(http_get_headers_size);
bool get_headers(object filter, int which, header *out) ENVOY(http_get_headers);
bool set_header(object filter, int which, text name, text value) ENVOY(http_set_header); // a null value removes it
bool get_attribute(object filter, int attribute, text *out) ENVOY(http_filter_get_attribute_string);
handle get_route_config(object filter) ENVOY(get_most_specific_route_config);
void set_metadata(object filter, text space, text name, text value) ENVOY(http_set_dynamic_metadata_string);
void continue_request(object filter) ENVOY(http_filter_continue_decoding);
void send_response(object filter, uint32_t status, header *headers, size_t count, text body, text details) ENVOY(http_send_response);

object new_scheduler(object filter) ENVOY(http_filter_scheduler_new);
void schedule(object scheduler, uint64_t event) ENVOY(http_filter_scheduler_commit);
void delete_scheduler(object scheduler) ENVOY(http_filter_scheduler_delete);

// Envoy has this one from 1.40 on. In an older one it is null.
__attribute__((weak)) bool get_socket_address(object filter, text *out) ENVOY(http_get_downstream_direct_remote_address);
static inline bool try_socket_address(object filter, text *out) { return get_socket_address && get_socket_address(filter, out); }
