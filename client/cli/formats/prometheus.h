/* Prometheus's text format. */
#ifndef CLIENT_CLI_FORMATS_PROMETHEUS_H
#define CLIENT_CLI_FORMATS_PROMETHEUS_H

#include <cjson/cJSON.h>

/* Prints the status in Prometheus's text format. */
void prometheus_print(const cJSON *status);

#endif
