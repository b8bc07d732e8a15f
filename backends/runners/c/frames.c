/* The greeting, and the frame of each message: its length, its body and its CRC-32. */
#include "cbor.c"

#include <errno.h>
#include <time.h>

/* While a request comes slowly, opcert is told so this often. */
#define READING_SECONDS 0.5

static int requests_fd, replies_fd;
static uint32_t crc_tables[8][256];

/* Table k has the CRC of each byte that is followed by k zero bytes, with zlib's polynomial. */
static void make_crc_tables(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 1; bit <= 64; bit++) {
            crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
            if (bit % 8 == 0) crc_tables[bit / 8 - 1][byte] = crc;
        }
    }
}

/* Eight bytes at a time, since one at a time would take longer than most kernels do. */
static uint32_t crc_of(const uint8_t *bytes, size_t size) {
    uint32_t crc = 0xffffffff, (*t)[256] = crc_tables;
    for (; size >= 8; size -= 8, bytes += 8) {
        uint64_t x;
        memcpy(&x, bytes, 8);
        x ^= crc;
        crc = t[7][x & 255] ^ t[6][x >> 8 & 255] ^ t[5][x >> 16 & 255] ^ t[4][x >> 24 & 255] ^
              t[3][x >> 32 & 255] ^ t[2][x >> 40 & 255] ^ t[1][x >> 48 & 255] ^ t[0][x >> 56];
    }
    while (size--) crc = crc >> 8 ^ t[0][(crc ^ *bytes++) & 255];
    return ~crc;
}

/* The bytes that a read or a write has moved. If the link has gone, this exits in silence. */
static size_t transferred(ssize_t result) {
    if (result == 0 || (result < 0 && errno != EINTR)) _exit(0);
    return result < 0 ? 0 : (size_t)result;
}

static void write_all(const void *bytes, size_t size) {
    for (size_t done = 0; done < size;)
        done += transferred(write(replies_fd, (const char *)bytes + done, size - done));
}

/* Put one value after this, and then call send_message. */
static void begin(const char *name) {
    reply.size = sizeof(uint64_t);
    put_head(ARRAY, 2);
    put_text(name);
}

static void send_message(void) {
    uint64_t length = reply.size - sizeof length;
    uint32_t crc = crc_of(reply.bytes + sizeof length, (size_t)length);
    memcpy(reply.bytes, &length, sizeof length);
    put(&crc, sizeof crc);
    write_all(reply.bytes, reply.size);
}

static void send_text(const char *name, const char *text) {
    begin(name);
    put_text(text);
    send_message();
}

static void send_null(const char *name) {
    begin(name);
    put_null();
    send_message();
}

static void greet(void) {
    const char greeting[] = "opcert-runner 1\n";
    make_crc_tables();
    make_room(1); /* enough for a notice, which a signal handler may send */
    write_all(greeting, strlen(greeting));
    tell_opcert = send_text;
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void read_all(void *bytes, size_t size, int sends_notices) {
    double last_notice = seconds_now();
    for (size_t done = 0; done < size;) {
        done += transferred(read(requests_fd, (char *)bytes + done, size - done));
        if (sends_notices && seconds_now() - last_notice > READING_SECONDS) {
            send_null("reading");
            last_notice = seconds_now();
        }
    }
}

/* An array of a name and a value. */
static const item *read_message(void) {
    uint64_t length;
    uint32_t crc;
    read_all(&length, sizeof length, 0);
    uint8_t *body = allocated(length, 1);
    read_all(body, (size_t)length, 1);
    read_all(&crc, sizeof crc, 1);
    if (crc != crc_of(body, (size_t)length))
        give_up("a message has the wrong checksum, so the link has garbled it");
    reader from = {body, body + length};
    item *message = allocated(1, sizeof *message);
    *message = decoded(&from);
    if (message->kind != ARRAY || message->count != 2) give_up("a request has no name");
    return message;
}
