/* SHA-256 as FIPS 180-4 defines it: the message, padded and followed by its length, is folded into
 * eight words, one 64-byte block at a time. */
#include "codegen/digest.h"

#include <stdint.h>
#include <string.h>

enum {
    BLOCK_SIZE = 64,
    ROUNDS = 64,
};

/* The fractions of the square roots of the first 8 primes, and of the cube roots of the first 64.
 */
static const uint32_t initial_state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                                          0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
static const uint32_t round_constants[ROUNDS] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2};

static uint32_t rotate(uint32_t word, int bits) {
    return word >> bits | word << (32 - bits);
}

static void expand_block(const uint8_t *block, uint32_t words[ROUNDS]) {
    for (int i = 0; i < 16; i++, block += 4) {
        words[i] = (uint32_t)block[0] << 24 | block[1] << 16 | block[2] << 8 | block[3];
    }
    for (int i = 16; i < ROUNDS; i++) {
        uint32_t far = words[i - 15];
        uint32_t near = words[i - 2];
        words[i] = words[i - 16] + (rotate(far, 7) ^ rotate(far, 18) ^ far >> 3) + words[i - 7] +
                   (rotate(near, 17) ^ rotate(near, 19) ^ near >> 10);
    }
}

static void absorb_block(uint32_t state[8], const uint8_t *block) {
    uint32_t words[ROUNDS];
    expand_block(block, words);

    /* The standard's working variables a to h are a window that slides down this array. */
    uint32_t trail[ROUNDS + 8];
    memcpy(trail + ROUNDS, state, 8 * sizeof *state);
    for (int i = 0; i < ROUNDS; i++) {
        uint32_t *window = trail + ROUNDS - i;
        uint32_t a = window[0];
        uint32_t e = window[4];
        uint32_t choice = (e & window[5]) ^ (~e & window[6]);
        uint32_t majority = (a & window[1]) ^ (a & window[2]) ^ (window[1] & window[2]);
        uint32_t sum = window[7] + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + choice +
                       round_constants[i] + words[i];
        window[3] += sum;
        window[-1] = sum + (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + majority;
    }
    for (int i = 0; i < 8; i++) {
        state[i] += trail[i];
    }
}

void pb_digest(const void *data, size_t size, char hex[PB_DIGEST_LENGTH + 1]) {
    uint32_t state[8];
    memcpy(state, initial_state, sizeof state);
    const uint8_t *bytes = data;
    size_t left = size;
    for (; left >= BLOCK_SIZE; left -= BLOCK_SIZE, bytes += BLOCK_SIZE) {
        absorb_block(state, bytes);
    }

    uint8_t tail[2 * BLOCK_SIZE] = {0};
    size_t tail_size = left + 1 + sizeof(uint64_t) <= BLOCK_SIZE ? BLOCK_SIZE : 2 * BLOCK_SIZE;
    if (left > 0) {
        memcpy(tail, bytes, left);
    }
    tail[left] = 0x80;
    for (size_t i = 0; i < sizeof(uint64_t); i++) {
        tail[tail_size - 1 - i] = (uint8_t)((uint64_t)size * 8 >> (8 * i));
    }
    for (size_t start = 0; start < tail_size; start += BLOCK_SIZE) {
        absorb_block(state, tail + start);
    }

    for (int i = 0; i < PB_DIGEST_LENGTH; i++) {
        hex[i] = "0123456789abcdef"[state[i / 8] >> (28 - 4 * (i % 8)) & 15];
    }
    hex[PB_DIGEST_LENGTH] = '\0';
}
