#pragma once

/* Leaves the calling process only the capabilities that a collector needs, and what it runs none.
 */
int cu_confine_collector(void);

/* From here on, the process and its children can make only Unix sockets, and gain no privilege. */
int cu_forgo_network(void);

/* Leaves it only what a digester needs to find and read any file. */
int cu_confine_digester(void);
