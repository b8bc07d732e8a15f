/* Reading and writing the part of CBOR (RFC 8949) that opcert sends and takes. */
#include "blocks.c"

#include <string.h>

/* The first six are CBOR's major types. */
enum kind { POSITIVE, NEGATIVE, BYTES, TEXT, ARRAY, MAP, BOOLEAN, REAL, NOTHING };

/* Values of the low five bits of an item's first byte. A smaller value is the number itself. */
enum { FOLLOWED_BY_1_BYTE = 24, FOLLOWED_BY_8_BYTES = 27 };
/* Whole first bytes. */
enum { CBOR_FALSE = 0xf4, CBOR_TRUE = 0xf5, CBOR_NULL = 0xf6, CBOR_DOUBLE = 0xfb };

typedef struct item {
    enum kind kind;
    int64_t integer; /* POSITIVE, NEGATIVE, BOOLEAN */
    double real;
    const char *bytes;        /* BYTES; or TEXT, which ends in NUL */
    const struct item *items; /* ARRAY; or MAP, as each key and then its value */
    size_t count;             /* the bytes, the items or the pairs */
} item;

static const item nothing = {NOTHING, 0, 0, NULL, NULL, 0};

typedef struct reader {
    const uint8_t *at, *end;
} reader;

static const uint8_t *take(reader *from, uint64_t size) {
    if (size > (uint64_t)(from->end - from->at)) give_up("a request ends in the middle of an item");
    from->at += size;
    return from->at - size;
}

/* The number in an item's head: the low bits of its first byte, or the bytes that they announce. */
static uint64_t head_number(reader *from, uint8_t first) {
    uint64_t number = first & 31;
    if (number < FOLLOWED_BY_1_BYTE) return number;
    if (number > FOLLOWED_BY_8_BYTES) give_up("a request has an item that the protocol leaves out");
    int size = 1 << (number - FOLLOWED_BY_1_BYTE);
    for (number = 0; size; size--) number = number << 8 | *take(from, 1);
    return number;
}

/* An item that is of none of the six major types. */
static item special_item(uint8_t first, uint64_t number) {
    item result = nothing;
    if (first == CBOR_DOUBLE) {
        result.kind = REAL;
        memcpy(&result.real, &number, sizeof result.real);
    } else if (first == CBOR_FALSE || first == CBOR_TRUE) {
        result.kind = BOOLEAN;
        result.integer = first == CBOR_TRUE;
    } else if (first != CBOR_NULL) {
        give_up("a request has an item that the protocol leaves out");
    }
    return result;
}

static item decoded(reader *from) {
    uint8_t first = *take(from, 1);
    uint64_t number = head_number(from, first);
    if (first >> 5 > MAP) return special_item(first, number);
    item result = nothing;
    result.kind = (enum kind)(first >> 5);
    if (result.kind == POSITIVE || result.kind == NEGATIVE) {
        result.integer = (int64_t)(result.kind == NEGATIVE ? ~number : number);
        return result;
    }
    result.count = (size_t)number;
    if (result.kind == BYTES) {
        result.bytes = (const char *)take(from, number);
    } else if (result.kind == TEXT) {
        const uint8_t *letters = take(from, number);
        char *text = allocated(number + 1, 1);
        text[result.count] = 0;
        result.bytes = memcpy(text, letters, result.count);
    } else {
        size_t each = result.kind == MAP ? 2 : 1;
        item *items = allocated(number, each * sizeof *items);
        for (size_t i = 0; i < each * result.count; i++) items[i] = decoded(from);
        result.items = items;
    }
    return result;
}

static int is_text(const item *value, const char *text) {
    return value->kind == TEXT && strcmp(value->bytes, text) == 0;
}

/* `&nothing` if there is no such key. */
static const item *member(const item *map, const char *key) {
    for (size_t i = 0; map->kind == MAP && i < map->count; i++)
        if (is_text(&map->items[2 * i], key)) return &map->items[2 * i + 1];
    return &nothing;
}

/* The message that is being written. */
static struct {
    uint8_t *bytes;
    size_t size, room;
} reply;

#define SPARE_ROOM 65536

static void make_room(size_t size) {
    if (size <= reply.room - reply.size) return;
    size_t room = reply.size + size + SPARE_ROOM;
    uint8_t *larger = realloc(reply.bytes, room);
    if (!larger) give_up("out of memory; the library should declare max_elements");
    reply.bytes = larger;
    reply.room = room;
}

static void put(const void *bytes, size_t size) {
    make_room(size);
    memcpy(reply.bytes + reply.size, bytes, size);
    reply.size += size;
}

static void put_byte(uint8_t byte) { put(&byte, 1); }

/* A head need not be the shortest, so any number that is not small takes eight bytes. */
static void put_head(enum kind major, uint64_t number) {
    if (number < FOLLOWED_BY_1_BYTE) {
        put_byte((uint8_t)(major << 5 | number));
        return;
    }
    put_byte((uint8_t)(major << 5 | FOLLOWED_BY_8_BYTES));
    for (int shift = 56; shift >= 0; shift -= 8) put_byte((uint8_t)(number >> shift));
}

static void put_integer(int64_t value) {
    if (value < 0) put_head(NEGATIVE, (uint64_t)~value);
    else put_head(POSITIVE, (uint64_t)value);
}

static void put_bool(int value) { put_byte(value ? CBOR_TRUE : CBOR_FALSE); }

static void put_null(void) { put_byte(CBOR_NULL); }

static void put_bytes(const void *bytes, size_t size) {
    put_head(BYTES, size);
    put(bytes, size);
}

static void put_text(const char *text) {
    put_head(TEXT, strlen(text));
    put(text, strlen(text));
}

static void put_pair(const char *key, const char *text) {
    put_text(key);
    put_text(text);
}
