# make && opcert run --backend libkernels.so
CFLAGS ?= -O2
SOURCES := backend.c elements.c kernels.c

libkernels.so: $(SOURCES) kernels.h
	$(CC) -std=c99 -Wall -Wextra $(CFLAGS) -shared -fPIC -fvisibility=hidden \
		-I"$$(opcert header --dir)" $(SOURCES) -lm -o $@
