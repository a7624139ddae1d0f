/* What the two programs agree on. Both entry points take tokens and the position of the first, add
 * them to the key-value cache, and give the likeliest next token. "prefill" takes any number of
 * tokens, and "decode" one. */
#ifndef PB_EXAMPLES_CHAT_H
#define PB_EXAMPLES_CHAT_H

enum {
    CONTEXT = 512 /* the tokens that the cache holds */
};

#endif
