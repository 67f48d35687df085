/* Preloaded, it makes a plain file act as a V4L2 device of 6 x 4 pixels, with rows padded to 16 bytes.
 * The file holds four buffers, a page each. Frame 2 is flagged as damaged, and frame 4 is never delivered.
 * It is built against the kernel's own header, so it also checks the layout of our structures. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int ioctl(int descriptor, unsigned long request, ...) {
    static unsigned sequence;
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    va_end(arguments);
    if (_IOC_TYPE(request) != 'V')
        return ((int (*)(int, unsigned long, void *))dlsym(RTLD_NEXT, "ioctl"))(descriptor, request, argument);

    struct v4l2_pix_format *format = &((struct v4l2_format *)argument)->fmt.pix;
    struct v4l2_buffer *buffer = argument;
    struct timespec now;
    switch ((unsigned)request) {
    case VIDIOC_G_FMT:
        format->width = 6, format->height = 4, format->bytesperline = 16;
        memcpy(&format->pixelformat, getenv("FAKE_FORMAT"), 4);
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = 4096, buffer->m.offset = 4096 * buffer->index;
        return 0;
    case VIDIOC_DQBUF:
        usleep(10000);
        clock_gettime(CLOCK_MONOTONIC, &now);
        sequence += sequence == 4;
        buffer->timestamp = (struct timeval){now.tv_sec - 1, now.tv_nsec / 1000};
        buffer->flags = V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC | (sequence == 2 ? V4L2_BUF_FLAG_ERROR : 0);
        buffer->index = sequence % 4, buffer->bytesused = 64, buffer->sequence = sequence++;
        return 0;
    case VIDIOC_REQBUFS:
    case VIDIOC_QBUF:
    case VIDIOC_STREAMON:
        return 0;
    }
    errno = ENOTTY; /* above all, for any call that would change the format */
    return -1;
}
