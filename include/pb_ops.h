/* The op table. Include pb.h, not this file. */
#ifndef PB_OPS_H
#define PB_OPS_H
#endif
