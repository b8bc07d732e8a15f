/* Loading and opening the library, and telling opcert what it declares. */
#include "frames.c"
#include "structs.c"

#include <dlfcn.h>
#include <sys/utsname.h>

typedef int32_t kernel_function(const opcert_call *, char *);

/* The library's functions. Those that it leaves out are NULL. */
static struct {
    int32_t (*abi_version)(void);
    const char *(*name)(void), *(*allowances)(void);
    int32_t (*open)(const char *, const opcert_pair *, char *);
    void (*close)(void), (*declare)(opcert_declarations *);
    const opcert_pair *(*describe)(void);
    int32_t (*supports)(const opcert_call *);
    kernel_function *prepare, *run;
} library;

static opcert_declarations declared = {
    .alignment = 1,
    .max_rank = OPCERT_NO_LIMIT,
    .max_elements = OPCERT_NO_LIMIT,
    .shape_pool = OPCERT_NO_LIMIT,
    .degenerate_shapes = 1,
};

/* Without opcert_name, libkernels.so is "kernels". */
static const char *name_of(char *path) {
    const char *name = library.name ? library.name() : NULL;
    if (name && *name) return name;
    char *stem = strrchr(path, '/') + 1;
    if (strncmp(stem, "lib", 3) == 0) stem += 3;
    char *suffix = strstr(stem, ".so");
    if (suffix && suffix > stem) *suffix = 0;
    return stem;
}

static void load_library(const char *given) {
    /* The loader would look for a bare name among the system's libraries. */
    char *path = allocated(strlen(given) + 3, 1);
    sprintf(path, "%s%s", strchr(given, '/') ? "" : "./", given);
    dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL); /* as in Python, so a library may leave out -lm */
    void *handle = dlopen(path, RTLD_NOW), *address;
    if (!handle) {
        send_text("error", dlerror());
        return;
    }
/* ISO C has no cast from dlsym's result to a function pointer, so its bytes are copied. */
#define FIND(name) \
    (address = dlsym(handle, "opcert_" #name), memcpy(&library.name, &address, sizeof address))
    FIND(abi_version);
    FIND(name);
    FIND(allowances);
    FIND(open);
    FIND(close);
    FIND(declare);
    FIND(describe);
    FIND(supports);
    FIND(prepare);
    FIND(run);
    if (!library.abi_version || !library.run)
        send_text("error", "it must export opcert_abi_version and opcert_run, from opcert.h");
    else if (library.abi_version() != OPCERT_ABI_VERSION)
        send_text("error", "it implements another version of opcert.h than this runner does");
    else send_text("done", name_of(path));
}

/* As in "opcert_run failed: out of memory". */
static const char *failure_of(const char *function, int32_t status, const char *message) {
    char *text = allocated(OPCERT_MESSAGE_SIZE + 64, 1), what[32] = "failed";
    if (status != OPCERT_FAILED) sprintf(what, "returned status %ld", (long)status);
    sprintf(text, "%s %s%s%s", function, what, *message ? ": " : "", message);
    return text;
}

static const char *what_is_misdeclared(void) {
    int64_t alignment = declared.alignment;
    if (alignment < 1 || alignment > 4096 || alignment & (alignment - 1))
        return "alignment must be a power of two up to 4096";
    if (declared.over_read < 0 || declared.over_read > 1 << 20)
        return "over_read must be 0 to 1048576";
    if (declared.flushes_subnormals & 1 || declared.flushes_subnormals >> DTYPE_COUNT)
        return "flushes_subnormals must be made of OPCERT_DTYPE_BIT(dtype) values";
    return NULL;
}

/* Arm's /proc/cpuinfo has no model, but a board's device tree has. */
static void put_host(const char *machine) {
    char line[256], model[256] = "", host[400];
    FILE *file = fopen("/proc/cpuinfo", "r");
    while (file && !*model && fgets(line, sizeof line, file))
        sscanf(line, "model name : %255[^\n]", model);
    if (file) fclose(file);
    if (!*model && (file = fopen("/proc/device-tree/model", "r"))) {
        model[fread(model, 1, sizeof model - 1, file)] = 0;
        fclose(file);
    }
    snprintf(host, sizeof host, "%s (%s)", model, machine);
    put_pair("host", *model ? host : machine);
}

static void put_description(const struct utsname *system) {
    const opcert_pair *pairs = library.describe ? library.describe() : NULL;
    char text[256];
    size_t count = 0;
    while (pairs && pairs[count].key) count++;
    put_text("description");
    put_head(MAP, count + 4); /* with system, interface, alignment and over_read */
    snprintf(text, sizeof text, "%s-%s-%s", system->sysname, system->release, system->machine);
    put_pair("system", text);
    for (size_t i = 0; i < count; i++) put_pair(pairs[i].key, pairs[i].value ? pairs[i].value : "");
    sprintf(text, "opcert.h version %d", OPCERT_ABI_VERSION);
    put_pair("interface", text);
    sprintf(text, "%ld bytes", (long)declared.alignment);
    put_pair("alignment", declared.alignment > 1 ? text : "one element");
    sprintf(text, "%ld bytes", (long)declared.over_read);
    put_pair("over_read", text);
}

static void put_limit(const char *key, int64_t limit) {
    put_text(key);
    if (limit == OPCERT_NO_LIMIT) put_null();
    else put_integer(limit);
}

static void put_declarations(void) {
    const char *allowances = library.allowances ? library.allowances() : NULL;
    struct utsname system;
    uint64_t flushed = 0;
    uname(&system);
    put_head(MAP, 11); /* the keys that follow */
    put_host(system.machine);
    put_limit("alignment", declared.alignment);
    put_limit("over_read", declared.over_read);
    put_limit("max_rank", declared.max_rank);
    put_limit("max_elements", declared.max_elements);
    put_limit("shape_pool", declared.shape_pool);
    put_text("strided");
    put_bool(declared.strided);
    put_text("degenerate_shapes");
    put_bool(declared.degenerate_shapes);
    put_text("allowances");
    put_head(ARRAY, 1);
    put_text(allowances ? allowances : "");
    put_text("flushes_subnormals");
    for (int32_t code = 0; code < DTYPE_COUNT; code++)
        flushed += declared.flushes_subnormals >> code & 1;
    put_head(ARRAY, flushed);
    for (int32_t code = 0; code < DTYPE_COUNT; code++)
        if (declared.flushes_subnormals >> code & 1) put_text(dtypes[code].name);
    put_description(&system);
}

static void open_library(const item *request) {
    const item *options = member(request, "options");
    opcert_pair *pairs = allocated(options->count + 1, sizeof *pairs);
    char message[OPCERT_MESSAGE_SIZE + 1] = "";
    for (size_t i = 0; i < options->count; i++) {
        pairs[i].key = options->items[2 * i].bytes;
        pairs[i].value = options->items[2 * i + 1].bytes;
    }
    pairs[options->count].key = pairs[options->count].value = NULL;
    const char *device = member(request, "device")->bytes;
    int32_t status = library.open ? library.open(device, pairs, message) : OPCERT_OK;
    if (status == OPCERT_OK && library.declare) library.declare(&declared);
    const char *error = status ? failure_of("opcert_open", status, message) : what_is_misdeclared();
    if (error) {
        send_text("error", error);
        return;
    }
    begin("done");
    put_declarations();
    send_message();
}
