/* Buffers that lie against a guard, with canaries in whatever padding they need.
 *
 *     | guard | ...  margin | data | padding | guard |     against the end
 *     | guard | data | margin  ...           | guard |     against the start
 */
#include "library.c"

#include <sys/mman.h>

#define MARGIN 1024
#define GAP 0x77 /* between the elements of a view */
/* Only address space, so it can be wide enough to catch a long stride. */
#define GUARD ((size_t)1 << (sizeof(void *) < 8 ? 20 : 24))

enum side { END, START };

/* What memory holds before a run. The poisons are a NaN and a large number in every float dtype.
 * The canaries differ, or else copying one element too many would leave no trace. */
typedef struct fill {
    uint8_t poison, input_canary, output_canary;
} fill;

static const fill fills[] = {{0xff, 0xff, 0xc3}, {0x76, 0x5c, 0x3a}};

/* Memory between two guards. It is kept from call to call, and replaced when too small. */
typedef struct region {
    uint8_t *memory;
    size_t size;
} region;

/* One tensor's memory, from its first element to its last. */
typedef struct buffer {
    char label[96]; /* "input 0 (x)" */
    opcert_tensor *tensor;
    opcert_tensor *overlay; /* the output that is written over this input */
    const uint8_t *image;   /* an input's bytes, in its layout */
    size_t size;
    region region;
    uint8_t *data, canary;
    size_t canaries[2];       /* how many lie on each side */
    size_t read[2], wrote[2]; /* how many bytes outside the data a kernel went, on each side */
} buffer;

static size_t rounded_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

static size_t dense_size(const opcert_tensor *tensor) {
    return (size_t)opcert_elements(tensor) * (size_t)tensor->item_size;
}

/* The region for a call's tensor of this number, with at least this size. */
static region region_for(size_t number, size_t size) {
    static region *kept;
    static size_t count;
    if (number >= count) {
        if (!(kept = realloc(kept, (number + 1) * sizeof *kept))) give_up("out of memory");
        while (count <= number) kept[count++].size = 0;
    }
    region *slot = &kept[number];
    if (size > slot->size) {
        if (slot->size) munmap(slot->memory - GUARD, slot->size + 2 * GUARD);
        slot->size = rounded_up(size + size / 4, 1 << 16); /* a multiple of any page size */
        uint8_t *all =
            mmap(NULL, slot->size + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (all == MAP_FAILED || mprotect(all + GUARD, slot->size, PROT_READ | PROT_WRITE))
            give_up("out of memory; the library should declare max_elements");
        slot->memory = all + GUARD;
    }
    return *slot;
}

enum direction { INTO_LAYOUT, INTO_DENSE };

/* Copy the elements along `axis` and the later axes, between a tensor's layout and row-major order.
 * Gives the end of what was copied in `dense`. */
static uint8_t *copy_view(const opcert_tensor *tensor, int32_t axis, uint8_t *laid_out,
                          uint8_t *dense, enum direction direction) {
    /* The axes from `dense_from` on are contiguous in both, and take `size` bytes. */
    size_t size = (size_t)tensor->item_size;
    int32_t dense_from = tensor->rank;
    while (dense_from > axis &&
           tensor->strides[dense_from - 1] * tensor->item_size == (int64_t)size)
        size *= (size_t)tensor->shape[--dense_from];
    if (dense_from == axis) {
        if (direction == INTO_DENSE) memcpy(dense, laid_out, size);
        else memcpy(laid_out, dense, size);
        return dense + size;
    }
    for (int64_t i = 0; i < tensor->shape[axis]; i++) {
        uint8_t *part = laid_out + i * tensor->strides[axis] * tensor->item_size;
        dense = copy_view(tensor, axis + 1, part, dense, direction);
    }
    return dense;
}

/* `values` is NULL for an output. A view's offset is dropped, to keep the alignment and the fit. */
static buffer buffer_for(size_t number, opcert_tensor *tensor, int64_t place, const item *values) {
    buffer buf = {.tensor = tensor, .size = dense_size(tensor)};
    snprintf(buf.label, sizeof buf.label, "%s %ld (%s)", values ? "input" : "output", (long)place,
             tensor->name);
    if (values) {
        const item *data = member(values, "data");
        if (data->kind != BYTES || data->count != buf.size) give_up("an input has the wrong size");
        buf.image = (const uint8_t *)data->bytes;
    }
    if (values && buf.size && member(values, "strides") != &nothing) {
        int64_t span = 1;
        for (int32_t axis = 0; axis < tensor->rank; axis++)
            span += (tensor->shape[axis] - 1) * tensor->strides[axis];
        uint8_t *image = allocated((uint64_t)span, (size_t)tensor->item_size);
        buf.size = (size_t)span * (size_t)tensor->item_size;
        copy_view(tensor, 0, memset(image, GAP, buf.size), (uint8_t *)buf.image, INTO_LAYOUT);
        buf.image = image;
    }
    size_t padding = (size_t)(declared.over_read + declared.alignment + tensor->item_size);
    buf.region = region_for(number, buf.size + padding + MARGIN);
    return buf;
}

/* Fill a buffer anew, against one guard. */
static void place(buffer *buf, enum side side, const fill *with) {
    size_t over_read = (size_t)declared.over_read, width = (size_t)buf->tensor->item_size;
    size_t step = (size_t)declared.alignment > width ? (size_t)declared.alignment : width;
    size_t room = rounded_up(buf->size + over_read, step);
    if (side == END) {
        buf->data = buf->region.memory + buf->region.size - room;
        buf->canaries[START] = MARGIN;
        buf->canaries[END] = room - buf->size;
    } else {
        buf->data = buf->region.memory;
        buf->canaries[START] = 0;
        buf->canaries[END] = over_read + MARGIN;
    }
    buf->canary = buf->image ? with->input_canary : with->output_canary;
    memset(buf->data - buf->canaries[START], buf->canary, buf->canaries[START]);
    memset(buf->data + buf->size, buf->canary, buf->canaries[END]);
    if (buf->image) memcpy(buf->data, buf->image, buf->size);
    else memset(buf->data, with->poison, buf->size);
    buf->tensor->data = buf->data;
    if (buf->overlay) buf->overlay->data = buf->data;
}

/* Note that a byte outside the data was touched. `reaches` is its `read` or its `wrote`. */
static void note_reach(const buffer *buf, size_t *reaches, const uint8_t *byte) {
    enum side side = byte < buf->data ? START : END;
    size_t reach =
        side == START ? (size_t)(buf->data - byte) : (size_t)(byte - buf->data) - buf->size + 1;
    if (reach > reaches[side]) reaches[side] = reach;
}

static void note_changed_canaries(buffer *buf, const uint8_t *first, size_t count) {
    /* The quick way out: the first byte is a canary, and each byte is the same as the next. */
    if (count && *first == buf->canary && !memcmp(first, first + 1, count - 1)) return;
    for (size_t i = 0; i < count; i++)
        if (first[i] != buf->canary) note_reach(buf, buf->wrote, first + i);
}

/* An output's elements, in row-major order. */
static const uint8_t *contents_of(const buffer *buf) {
    if (!buf->overlay) return buf->data;
    uint8_t *dense = allocated(dense_size(buf->tensor), 1);
    copy_view(buf->tensor, 0, buf->data, dense, INTO_DENSE);
    return dense;
}

/* The first element of an input's buffer that differs from what was put there, or -1. If an output
 * lies over the input, only the gaps between its elements count. */
static int64_t first_change(const buffer *buf) {
    const uint8_t *right = buf->image;
    if (buf->overlay) {
        uint8_t *written = memcpy(allocated(buf->size, 1), right, buf->size);
        copy_view(buf->tensor, 0, written, (uint8_t *)contents_of(buf), INTO_LAYOUT);
        right = written;
    }
    if (!right || !memcmp(buf->data, right, buf->size)) return -1;
    int64_t byte = 0;
    while (buf->data[byte] == right[byte]) byte++;
    return byte / buf->tensor->item_size;
}
