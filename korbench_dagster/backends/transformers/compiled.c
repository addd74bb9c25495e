// Float32 kernels for x86, compiled for the machine at hand by compiled.py.
//
// Every sum runs in one order, whatever else is in the pass, so a token's result never depends on its batch.

#include <immintrin.h>
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define PANEL (2 * LANES)  // columns of a tile
#define ROWS 6             // rows of a tile: twelve sums fill the registers of AVX2
#define STRIP 48           // rows of a weight in one thread's piece of work
#define MOST_PANELS 8      // of tokens in that piece
#define MOST_TOKENS 16     // that attend together
#define WORTH_THREADS 200000  // multiplications
#define INLINE static inline __attribute__((always_inline))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PIECES(count, size) (((count) + (size) - 1) / (size))
#define PADDED(columns) (PIECES(columns, PANEL) * PANEL)

typedef int64_t Int;
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t Bits __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#define AT(pointer) (*(Vector *)(pointer))

static float *floats(Int count) { return aligned_alloc(64, (count / 16 + 1) * 64); }

INLINE Vector splat(float x) { return x - (Vector){0}; }

INLINE Vector either(Bits is_first, Vector a, Vector b) {
    return (Vector)((is_first & (Bits)a) | (~is_first & (Bits)b));
}

INLINE float sum_of(Vector x) {
    float sum = 0;
    for (int lane = 0; lane < LANES; lane++) sum += x[lane];
    return sum;
}

// 2^n times a Taylor series of the remainder. What is negligible becomes 0, since denormals are slow.
INLINE Vector exponential(Vector x) {
    x = either(x > 88.f, splat(88.f), x);
    Vector shifted = x * 1.44269504f + 0x1.8p23f, n = shifted - 0x1.8p23f;
    Vector rest = x - n * 0x1.62e4p-1f - n * 0x1.7f7d1cp-20f, series = splat(1.f / 5040);
    const float terms[] = {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, .5f, 1, 1};
    for (int i = 0; i < 7; i++) series = series * rest + terms[i];
    return either(x < -60.f, splat(0), series * (Vector)(((Bits)shifted + 127) << 23));
}

// Memory that will be needed next, fetched `step` bytes further for every two terms of a product.
typedef struct { const char *from; Int step; } Ahead;

#define EACH_ROW _Pragma("GCC unroll 6") for (int r = 0; r < rows; r++)
#define EACH_VECTOR _Pragma("GCC unroll 2") for (int v = 0; v < vectors; v++)

// The empty `asm`s stop the compiler from loading ahead or keeping more pointers: it has no register to spare.
INLINE void add_term(const int rows, const int vectors, Vector sums[ROWS][2], const float *a, const float *a3,
                     Int a_stride, const float *b) {
    Vector columns[2];
    EACH_VECTOR columns[v] = AT(b + v * LANES);
    EACH_ROW {
        Vector x = splat((r < 3 ? a : a3)[r % 3 * a_stride]);
        EACH_VECTOR {
            sums[r][v] += x * columns[v];
            __asm__ volatile("" : "+v"(sums[r][v]) : : "memory");
        }
    }
}

INLINE void tile_of(const int rows, const int vectors, const float *a, Int a_stride, const float *b,
                    Int b_stride, Int depth, float *c, Int c_stride, int adds, Ahead ahead) {
    Vector sums[ROWS][2];
    const float *a3 = a + 3 * a_stride;
    EACH_ROW EACH_VECTOR sums[r][v] = adds ? AT(c + r * c_stride + v * LANES) : splat(0);
    for (const float *end = a + (depth & ~1); a < end; a += 2, a3 += 2, b += 2 * b_stride) {
        __asm__ volatile("" : "+r"(a), "+r"(a3), "+r"(b));
        __builtin_prefetch(ahead.from, 0, 2);
        __builtin_prefetch(ahead.from + 64, 0, 2);
        ahead.from += ahead.step;
        add_term(rows, vectors, sums, a, a3, a_stride, b);
        add_term(rows, vectors, sums, a + 1, a3 + 1, a_stride, b + b_stride);
    }
    if (depth & 1) add_term(rows, vectors, sums, a, a3, a_stride, b);
    EACH_ROW EACH_VECTOR AT(c + r * c_stride + v * LANES) = sums[r][v];
}

// c = a b, or c += a b, for up to ROWS rows of a and one or two vectors of b's columns.
static __attribute__((noinline)) void tile(Int rows, Int vectors, const float *a, Int a_stride, const float *b,
                                           Int b_stride, Int depth, float *c, Int c_stride, int adds, Ahead ahead) {
#define SHAPE(r, v) case 2 * r + v: tile_of(r, v, a, a_stride, b, b_stride, depth, c, c_stride, adds, ahead); break;
#define SHAPES(r) SHAPE(r, 1) SHAPE(r, 2)
    switch (2 * MIN(rows, ROWS) + vectors) { SHAPES(1) SHAPES(2) SHAPES(3) SHAPES(4) SHAPES(5) SHAPES(6) }
}

static void transpose(const float *from, Int from_stride, Int rows, Int columns, float *to, Int to_stride) {
    for (Int r = 0; r < (rows & ~3); r += 4)
        for (Int c = 0; c < (columns & ~3); c += 4) {
            __m128 x[4];
            for (int i = 0; i < 4; i++) x[i] = _mm_loadu_ps(from + (r + i) * from_stride + c);
            _MM_TRANSPOSE4_PS(x[0], x[1], x[2], x[3]);
            for (int i = 0; i < 4; i++) _mm_storeu_ps(to + (c + i) * to_stride + r, x[i]);
        }
    for (Int r = 0; r < rows; r++)
        for (Int c = r < (rows & ~3) ? columns & ~3 : 0; c < columns; c++)
            to[c * to_stride + r] = from[r * from_stride + c];
}

// ---- Linear layers. Tokens are laid out as (panel, feature, PANEL), so weights are read as they lie.

typedef struct { const float *weight, *bias; Int outputs; } Linear;  // The bias is optional.
typedef struct { const float *weight; double epsilon; } Norm;
typedef struct { Int count, unused[7]; } Taken;  // a cache line to each thread
#define NOTHING_TAKEN(products) Taken taken[products][threads]; memset(taken, 0, sizeof taken)

static float rms_scale(const float *row, Int width, Norm norm) {
    Vector squares = {0};
    Int i = 0;
    for (; i + LANES <= width; i += LANES) squares += AT(row + i) * AT(row + i);
    float sum = sum_of(squares);
    for (; i < width; i++) sum += row[i] * row[i];
    return 1 / sqrtf(sum / width + (float)norm.epsilon);
}

static void normalize(const float *row, Int width, Norm norm, float *out) {
    float scale = rms_scale(row, width, norm);
    for (Int i = 0; i < width; i++) out[i] = norm.weight[i] * (row[i] * scale);
}

static void to_panels(const float *x, Int tokens, Int width, Norm norm, float *panels) {
#pragma omp for
    for (Int first = 0; first < tokens; first += PANEL) {
        Int used = MIN(PANEL, tokens - first);
        float *panel = panels + first * width, scales[PANEL] = {0};
        if (used < PANEL) memset(panel, 0, 4 * PANEL * width);
        transpose(x + first * width, width, used, width, panel, PANEL);
        if (!norm.weight) continue;
        for (Int t = 0; t < used; t++) scales[t] = rms_scale(x + (first + t) * width, width, norm);
        for (Int i = 0; i < width; i++)
            for (int t = 0; t < PANEL; t += LANES)
                AT(panel + i * PANEL + t) = norm.weight[i] * (AT(panel + i * PANEL + t) * AT(scales + t));
    }
}

static void strip(const float *weight, Int rows, Int width, const float *panels, Int tokens,
                  float sums[][STRIP * PANEL], const float *next) {
    Int count = PIECES(tokens, PANEL), step = PIECES(8 * ROWS, count);
    for (Int r = 0; r < rows; r += ROWS) {
        const char *ahead = (const char *)(r + ROWS < rows ? weight + (r + ROWS) * width : next);
        for (Int p = 0; p < count; p++)
            tile(rows - r, tokens - p * PANEL > LANES ? 2 : 1, weight + r * width, width, panels + p * PANEL * width,
                 PANEL, width, sums[p] + r * PANEL, PANEL, 0, (Ahead){ahead + p * step * width / 2, step});
    }
}

// A thread goes through its own share of the pieces in order, and then helps the others. -1 ends the work.
static Int next_piece(Taken *taken, Int pieces) {
    Int threads = omp_get_num_threads();
    for (Int turn = 0; turn < threads; turn++) {
        Int owner = (omp_get_thread_num() + turn) % threads;
        Int piece = pieces * owner / threads + __atomic_fetch_add(&taken[owner].count, 1, __ATOMIC_RELAXED);
        if (piece < pieces * (owner + 1) / threads) return piece;
    }
    return -1;
}

// Gives rows of tokens, added to `residual` if there is one. With a gate, it gives silu(gate x) * (weight x)
// in panels. It does not wait for the other threads.
static void multiply(Taken *taken, const float *panels, Int tokens, Int width, Linear layer, const float *gate,
                     const float *residual, float *out) {
    // As many tokens at a time as stay in the second-level cache.
    Int all = PIECES(tokens, PANEL), most = MIN(MAX(80000 / width, 64) / PANEL, MOST_PANELS);
    Int outputs = layer.outputs, blocks = PIECES(all, most), strips = PIECES(outputs, STRIP);
    float sums[MOST_PANELS][STRIP * PANEL] __attribute__((aligned(64)));
    float gates[MOST_PANELS][STRIP * PANEL] __attribute__((aligned(64)));
    for (Int piece; (piece = next_piece(taken, blocks * strips)) >= 0;) {
        Int block = piece / strips, row = piece % strips * STRIP, rows = MIN(STRIP, outputs - row);
        Int first = all * block / blocks * PANEL, count = MIN(all * (block + 1) / blocks * PANEL, tokens) - first;
        const float *own = layer.weight + row * width;
        const float *next = (gate ? gate : layer.weight) + (row + rows) % outputs * width;
        if (gate) strip(gate + row * width, rows, width, panels + first * width, count, gates, own);
        strip(own, rows, width, panels + first * width, count, sums, next);
        for (Int p = 0, token = first; token < first + count; p++, token += PANEL) {
            Int used = MIN(PANEL, tokens - token);
            if (gate) {
                for (Int i = 0; i < rows * PANEL; i += used > LANES ? LANES : PANEL) {
                    Vector x = AT(gates[p] + i);
                    AT(out + token * outputs + row * PANEL + i) = x / (1 + exponential(-x)) * AT(sums[p] + i);
                }
                continue;
            }
            transpose(sums[p], PANEL, rows, used, gates[0], STRIP);
            for (Int t = 0, at = token * outputs + row; t < used; t++, at += outputs)
                for (Int i = 0; i < rows; i++) {
                    float x = layer.bias ? gates[0][t * STRIP + i] + layer.bias[row + i] : gates[0][t * STRIP + i];
                    out[at + i] = residual ? residual[at + i] + x : x;
                }
        }
    }
}

// `panels` has room for the tokens at both widths.
static void gated(Taken *first, Taken *second, const float *x, Int tokens, Norm norm, Linear gate, Linear up,
                  Linear down, float *panels, const float *residual, float *out) {
    float *inner = panels + PADDED(tokens) * down.outputs;
    to_panels(x, tokens, down.outputs, norm, panels);
    multiply(first, panels, tokens, down.outputs, up, gate.weight, NULL, inner);
#pragma omp barrier
    multiply(second, inner, tokens, up.outputs, down, NULL, residual, out);
}

// Each function returns 0 if it could not allocate its memory.
int linear(Int threads, const float *x, Int tokens, Int width, Linear layer, float *out) {
    float *panels = floats(PADDED(tokens) * width);
    if (!panels) return 0;
    NOTHING_TAKEN(1);
#pragma omp parallel num_threads(threads) if (MAX(tokens, 8) * width * layer.outputs > WORTH_THREADS)
    {
        to_panels(x, tokens, width, (Norm){0}, panels);
        multiply(taken[0], panels, tokens, width, layer, NULL, NULL, out);
    }
    free(panels);
    return 1;
}

int feed_forward(Int threads, const float *x, Int tokens, Linear gate, Linear up, Linear down, float *out) {
    float *panels = floats(PADDED(tokens) * (down.outputs + up.outputs));
    if (!panels) return 0;
    NOTHING_TAKEN(2);
#pragma omp parallel num_threads(threads) if (MAX(tokens, 8) * down.outputs * up.outputs > WORTH_THREADS)
    gated(taken[0], taken[1], x, tokens, (Norm){0}, gate, up, down, panels, NULL, out);
    free(panels);
    return 1;
}

int rms_norm(Int threads, const float *x, Int tokens, Int width, Norm norm, float *out) {
#pragma omp parallel for num_threads(threads) if (tokens * width > 32768)
    for (Int token = 0; token < tokens; token++) normalize(x + token * width, width, norm, out + token * width);
    return 1;
}

// ---- A whole decoder layer of Llama's kind, on either side of its attention.

typedef struct {
    Norm first_norm, second_norm, query_norm, key_norm;  // The last two are optional.
    Linear query, key, value, output, gate, up, down;
    Int head_size;
} Decoder;

static void rotate(float *heads, Int width, Int size, Norm norm, const float *cos, const float *sin) {
    for (float *head = heads; head < heads + width; head += size) {
        if (norm.weight) normalize(head, size, norm, head);
#pragma omp simd
        for (Int i = 0; i < size / 2; i++) {
            Int j = i + size / 2;
            float a = head[i], b = head[j];
            head[i] = a * cos[i] - b * sin[i];
            head[j] = b * cos[j] + a * sin[j];
        }
    }
}

int before_attention(Int threads, const Decoder *d, const float *x, Int tokens, const float *cos, const float *sin,
                     float *query, float *key, float *value) {
    Int width = d->output.outputs, size = d->head_size;
    float *panels = floats(PADDED(tokens) * width);
    if (!panels) return 0;
    NOTHING_TAKEN(3);
#pragma omp parallel num_threads(threads) if (MAX(tokens, 8) * width * width > WORTH_THREADS)
    {
        to_panels(x, tokens, width, d->first_norm, panels);
        multiply(taken[0], panels, tokens, width, d->query, NULL, NULL, query);
        multiply(taken[1], panels, tokens, width, d->key, NULL, NULL, key);
        multiply(taken[2], panels, tokens, width, d->value, NULL, NULL, value);
#pragma omp barrier
#pragma omp for nowait
        for (Int t = 0; t < tokens; t++) {
            rotate(query + t * d->query.outputs, d->query.outputs, size, d->query_norm, cos + t * size, sin + t * size);
            rotate(key + t * d->key.outputs, d->key.outputs, size, d->key_norm, cos + t * size, sin + t * size);
        }
    }
    free(panels);
    return 1;
}

// Adds what the tokens have seen, and then the feed-forward block, to x.
int after_attention(Int threads, const Decoder *d, float *x, Int tokens, const float *seen) {
    Int width = d->output.outputs;
    float *panels = floats(PADDED(tokens) * MAX(d->query.outputs, width + d->up.outputs));
    if (!panels) return 0;
    NOTHING_TAKEN(3);
#pragma omp parallel num_threads(threads) if (MAX(tokens, 8) * width * d->up.outputs > WORTH_THREADS)
    {
        to_panels(seen, tokens, d->query.outputs, (Norm){0}, panels);
        multiply(taken[0], panels, tokens, d->query.outputs, d->output, NULL, x, x);
#pragma omp barrier
        gated(taken[1], taken[2], x, tokens, d->second_norm, d->gate, d->up, d->down, panels, x, x);
    }
    free(panels);
    return 1;
}

// ---- Attention. A page holds keys as (head, feature, PAGE) and values as (head, PAGE, padded features).

typedef struct { const float *data; Int head_stride, token_stride; } Heads;

typedef struct {
    Heads query, key, value;
    Int tokens, heads, key_heads, size, value_size, window;
    double scale, softcap;
    float *keys, *values;                     // the pages
    const int32_t *tables;                    // for each row, its pages
    Int table_width;
    const Int *rows, *positions;              // of each token
    float *out;                               // (token, head, feature)
} Attention;

INLINE Int padded_size(const Attention *a) { return PADDED(a->value_size); }
INLINE Int first_seen(const Attention *a, Int t) { return a->window ? MAX(a->positions[t] + 1 - a->window, 0) : 0; }

// The token's page with this number, or -1 if the token sees nothing there.
INLINE Int page_of(const Attention *a, Int token, Int number) {
    int is_seen = number * PAGE <= a->positions[token] && (number + 1) * PAGE > first_seen(a, token);
    return is_seen ? a->tables[a->rows[token] * a->table_width + number] : -1;
}

// Stores the keys and values of `count` tokens, each at its place in its row's pages.
int store(Int threads, const Attention *a, Int count, const Int *slots) {
    Int padded = padded_size(a);
#pragma omp parallel for num_threads(threads) collapse(2) if (count * a->key_heads * a->size > 1024)
    for (Int head = 0; head < a->key_heads; head++)
        for (Int token = 0; token < count; token++) {
            Int page = slots[token] / PAGE * a->key_heads + head, place = slots[token] % PAGE;
            const float *key = a->key.data + head * a->key.head_stride + token * a->key.token_stride;
            const float *value = a->value.data + head * a->value.head_stride + token * a->value.token_stride;
            for (Int i = 0; i < a->size; i++) a->keys[(page * a->size + i) * PAGE + place] = key[i];
            float *into = a->values + (page * PAGE + place) * padded;
            for (Int i = 0; i < padded; i++) into[i] = i < a->value_size ? value[i] : 0;
        }
    return 1;
}

// Turns one query's scores into weights, and returns their sum.
static float weigh(const Attention *a, Int token, float *scores) {
    Int first = first_seen(a, token), end = a->positions[token] + 1;
    Int low = first / PAGE * PAGE, high = PIECES(end, PAGE) * PAGE;
    float cap = a->softcap;
    for (Int i = first; cap && i < end; i++) scores[i] = tanhf(scores[i] / cap) * cap;
    for (Int i = low; i < first; i++) scores[i] = -INFINITY;
    for (Int i = end; i < high; i++) scores[i] = -INFINITY;
    Vector tops = splat(-INFINITY), sums = {0};
    for (Int i = low; i < high; i += LANES) tops = either(AT(scores + i) > tops, AT(scores + i), tops);
    float top = -INFINITY;
    for (int lane = 0; lane < LANES; lane++) top = MAX(top, tops[lane]);
    for (Int i = low; i < high; i += LANES) sums += AT(scores + i) = exponential(AT(scores + i) - top);
    return sum_of(sums);
}

// Multiplies by each page that the tokens see. Neighbours that share a page read it once.
static void through_pages(const Attention *a, Int head, Int first, Int end, int is_values, float *queries,
                          float *scores, Int stride, float *sums) {
    Int group = a->heads / a->key_heads, padded = padded_size(a), size = is_values ? padded : a->size, last = 0;
    const float *pages = (is_values ? a->values : a->keys) + head * PAGE * size;
    Int page_stride = a->key_heads * PAGE * size;
    for (Int t = first; t < end; t++) last = MAX(last, a->positions[t]);
    for (Int number = 0; number * PAGE <= last; number++)
        for (Int t = first, stop; t < end; t = stop) {
            Int page = page_of(a, t, number), filled = a->positions[t] + 1;
            for (stop = t + 1; stop < end && page_of(a, stop, number) == page; stop++)
                filled = MAX(filled, a->positions[stop] + 1);
            if (page < 0) continue;
            const float *held = pages + page * page_stride;
            Int next = stop < end ? page_of(a, stop, number) : page_of(a, first, number + 1);
            Int rows = (stop - t) * group;
            Int parts = (is_values ? padded : PAGE) / PANEL, depth = is_values ? MIN(filled - number * PAGE, PAGE) : size;
            Ahead ahead = {(const char *)(next < 0 ? held : pages + next * page_stride), 8 * PANEL / PIECES(rows, ROWS)};
            for (Int r = 0, q = (t - first) * group; r < rows; r += ROWS, q += ROWS)
                for (Int part = 0; part < parts; part++, ahead.from += ahead.step * depth / 2) {
                    float *own = scores + q * stride + number * PAGE;
                    if (is_values)
                        tile(rows - r, 2, own, stride, held + part * PANEL, padded, depth,
                             sums + q * padded + part * PANEL, padded, 1, ahead);
                    else
                        tile(rows - r, 2, queries + q * size, size, held + part * PANEL, PAGE, depth,
                             own + part * PANEL, stride, 0, ahead);
                }
        }
}

int attend(Int threads, const Attention *a) {
    Int group = a->heads / a->key_heads, padded = padded_size(a), longest = 0;
    for (Int t = 0; t < a->tokens; t++) longest = MAX(longest, a->positions[t] + 1);
    Int together = MIN(MAX(a->tokens * a->key_heads / (6 * threads), 1), MOST_TOKENS);
    together -= together > 1 && together % 2;
    // The odd stride keeps the rows of a tile out of one another's place in the cache.
    Int stride = PIECES(longest, PAGE) * PAGE + 16, most = together * group, blocks = PIECES(a->tokens, together);
    Int room = PIECES(most * (stride + padded + a->size + 1), 16) * 16;
    float *memory = floats(threads * room);
    if (!memory) return 0;
#pragma omp parallel for num_threads(threads) schedule(dynamic) if (a->tokens * a->heads * a->size * longest > WORTH_THREADS)
    for (Int piece = 0; piece < blocks * a->key_heads; piece++) {
        float *scores = memory + omp_get_thread_num() * room, *sums = scores + most * stride;
        float *queries = sums + most * padded, *totals = queries + most * a->size, scale = a->scale;
        Int head = piece / blocks, first = (blocks - 1 - piece % blocks) * together;
        Int end = MIN(first + together, a->tokens), count = (end - first) * group;
        for (Int q = 0; q < count; q++) {
            const float *query = a->query.data + (head * group + q % group) * a->query.head_stride +
                                 (first + q / group) * a->query.token_stride;
            for (Int i = 0; i < a->size; i++) queries[q * a->size + i] = query[i] * scale;
        }
        through_pages(a, head, first, end, 0, queries, scores, stride, sums);
        for (Int q = 0; q < count; q++) totals[q] = weigh(a, first + q / group, scores + q * stride);
        memset(sums, 0, 4 * count * padded);
        through_pages(a, head, first, end, 1, queries, scores, stride, sums);
        for (Int q = 0; q < count; q++) {
            float *out = a->out + ((first + q / group) * a->heads + head * group + q % group) * a->value_size;
            for (Int i = 0; i < a->value_size; i++) out[i] = sums[q * padded + i] / totals[q];
        }
    }
    free(memory);
    return 1;
}
