/* Looks a name up. The tests build it with musl, which asks in its own way. */
#include <netdb.h>
#include <stddef.h>

int main(int argc, char **argv)
{
    struct addrinfo *found;

    if (argc < 2 || getaddrinfo(argv[1], NULL, NULL, &found))
        return 1;
    freeaddrinfo(found);
    return 0;
}
