/* The roles that test_jobs.py gives to separately started and to spawned jobs. */
#include <dirent.h>
#include <signal.h>

#include "family.h"
#include "heap_use.h"

static char **words; /* the role's arguments */

static void print_line(const char *text)
{
    if (world_rank == 0)
        puts(text);
    fflush(stdout);
}

/* Stays outside MPI until the test writes a line or closes the input. */
static void compute(void)
{
    for (int letter = 0; world_rank == 0 && letter != '\n' && letter != EOF;)
        letter = getchar();
}

static void plain(void)
{
    exchange_and_disconnect(parent_of_job());
}

static void parent(void)
{
    exchange_and_disconnect(spawn_role("plain", 2, MPI_COMM_WORLD));
}

static void use_intercomm(MPI_Comm between, bool is_high)
{
    MPI_Comm merged;
    MPI_Intercomm_merge(between, is_high, &merged);
    int greatest;
    MPI_Allreduce(&(int){rank_in(merged)}, &greatest, 1, MPI_INT, MPI_MAX, merged);
    CHECK_EQUAL(greatest, size_of(merged) - 1);
    double total = 0;
    MPI_Win window;
    MPI_Win_create(&total, sizeof total, sizeof total, MPI_INFO_NULL, merged, &window);
    MPI_Win_fence(0, window);
    static const double half = 0.5;
    for (int rank = 0; rank <= greatest; rank++)
        MPI_Accumulate(&half, 1, MPI_DOUBLE, rank, 0, 1, MPI_DOUBLE, MPI_SUM, window);
    MPI_Win_fence(0, window);
    CHECK(total == 0.5 * size_of(merged));
    MPI_Win_free(&window);
    disconnect(merged);
    exchange_and_disconnect(between);
}

static void other_abi_child(void)
{
    use_intercomm(parent_of_job(), true);
}

/* Spawns the program words[0], which may be built for another ABI. */
static void other_abi_parent(void)
{
    program = words[0];
    use_intercomm(spawn_role("other_abi_child", 2, MPI_COMM_WORLD), false);
}

static void name_host(void)
{
    char host[MPI_MAX_PROCESSOR_NAME] = "";
    MPI_Get_processor_name(host, &(int){0});
    print_line(host);
    plain();
}

static void spawn_on_host(void)
{
    MPI_Comm children;
    MPI_Info info = info_of("host", words[0]);
    MPI_Comm_spawn(program, (char *[]){"name_host", NULL}, 2, info, 0, MPI_COMM_WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    exchange_and_disconnect(children);
}

/* Opens a port under the name words[0], and then does what the other words say, in order. */
static void server(void)
{
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm clients = MPI_COMM_NULL;
    if (world_rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name(words[0], MPI_INFO_NULL, port);
    }
    if (words[1] && strcmp(words[1], "close") == 0)
        MPI_Close_port(port);
    print_line(port);
    for (char **word = words + 1; *word; word++) {
        if (strcmp(*word, "compute") == 0)
            compute();
        if (strcmp(*word, "accept") == 0)
            MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &clients);
        if (strcmp(*word, "exchange") == 0)
            exchange_and_disconnect(clients);
        if (strcmp(*word, "die") == 0 && MPI_Barrier(clients) == MPI_SUCCESS && world_rank == 0)
            raise(SIGKILL);
    }
}

static void print_error(int code)
{
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, text, &(int){0});
    print_line(text);
}

static void look_up(void)
{
    char port[MPI_MAX_PORT_NAME];
    test_return_errors();
    int code = MPI_Lookup_name(words[0], MPI_INFO_NULL, port);
    CHECK(code == MPI_SUCCESS || class_of(code) == MPI_ERR_NAME);
    print_line(code ? "unknown" : port);
}

static void client(void)
{
    MPI_Comm servers;
    test_return_errors();
    int code = MPI_Comm_connect(words[0], MPI_INFO_NULL, 0, MPI_COMM_WORLD, &servers);
    if (code == MPI_SUCCESS) {
        exchange_and_disconnect(servers);
    } else {
        CHECK_ERROR(code, MPI_ERR_PORT);
        print_error(code);
    }
}

/* Every rank waits for the other group's last rank, with which most have exchanged no message. */
static void await_death(MPI_Comm comm)
{
    int value;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Barrier(comm);
    int last = remote_size_of(comm) - 1;
    CHECK(MPI_Recv(&value, 1, MPI_INT, last, 0, comm, MPI_STATUS_IGNORE) != MPI_SUCCESS);
    CHECK(MPI_Ssend(&value, 1, MPI_INT, last, 0, comm) != MPI_SUCCESS);
    CHECK(MPI_Barrier(comm) != MPI_SUCCESS);
    CHECK(MPI_Comm_disconnect(&comm) != MPI_SUCCESS && comm == MPI_COMM_NULL);
}

static void client_of_dying_server(void)
{
    MPI_Comm servers;
    MPI_Comm_connect(words[0], MPI_INFO_NULL, 0, MPI_COMM_WORLD, &servers);
    await_death(servers);
}

static void die(void)
{
    MPI_Barrier(parent_of_job());
    if (world_rank == 0)
        raise(SIGKILL);
    pause();
}

static void parent_of_dying_child(void)
{
    await_death(spawn_role("die", 3, MPI_COMM_WORLD));
    parent();
}

static void idle(void)
{
    pause();
}

static void idle_parent(void)
{
    spawn_role("idle", 2, MPI_COMM_WORLD);
    print_line("spawned");
    compute();
}

/* The socket, which is the descriptor words[0], is still the program's afterwards. */
static void join(void)
{
    int socket = (int)strtol(words[0], NULL, 10);
    char letter;
    MPI_Comm other;
    MPI_Comm_join(socket, &other);
    CHECK(write(socket, "x", 1) == 1 && read(socket, &letter, 1) == 1 && letter == 'x');
    exchange_and_disconnect(other);
}

static int values[LONG_COUNT];

static void send_and_leave(void)
{
    values[LONG_COUNT - 1] = values[0] = 42;
    for (int rank = 0; rank < remote_size_of(parent_of_job()); rank++) {
        MPI_Request request;
        MPI_Send(values, 1, MPI_INT, rank, 1, parent_of_job());
        MPI_Isend(values, LONG_COUNT, MPI_INT, rank, 2, parent_of_job(), &request);
        MPI_Request_free(&request);
    }
}

static void disconnect_alone(void)
{
    disconnect(parent_of_job());
}

static void session_child(void)
{
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    plain();
    MPI_Session_finalize(&session);
}

/* No pair of jobs disconnects before finalizing. */
static void finalize_connected(void)
{
    MPI_Comm senders = spawn_role("send_and_leave", 2, MPI_COMM_WORLD);
    for (int message = 0; message < 4; message++) {
        MPI_Status status;
        MPI_Recv(values, LONG_COUNT, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, senders, &status);
        CHECK_EQUAL(values[status.MPI_TAG == 1 ? 0 : LONG_COUNT - 1], 42);
        values[LONG_COUNT - 1] = values[0] = 0;
    }
    MPI_Comm_set_errhandler(senders, MPI_ERRORS_RETURN);
    check_text(MPI_Recv(values, 1, MPI_INT, 1, 0, senders, MPI_STATUS_IGNORE), "has finalized");
    disconnect(senders);
    exchange_and_disconnect(spawn_role("session_child", 2, MPI_COMM_WORLD));
    MPI_Comm freed = spawn_role("disconnect_alone", 3, MPI_COMM_WORLD);
    spawn_role("disconnect_alone", 1, MPI_COMM_WORLD);
    MPI_Comm_free(&freed);
}

static int count_entries(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    CHECK(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static int count_mappings(void)
{
    int count = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file);
    for (int letter; (letter = fgetc(file)) != EOF;)
        count += letter == '\n';
    fclose(file);
    return count;
}

static void brief(void)
{
    exchange(parent_of_job(), 1);
    disconnect(parent_of_job());
}

/* Twice, it runs words[0] rounds, prints its descriptors, mappings and bytes, and waits for the test. */
static void rounds(void)
{
    for (int half = 0; half < 2; half++) {
        for (long round = strtol(words[0], NULL, 10); round > 0; round--) {
            MPI_Comm children = spawn_role("brief", 2, MPI_COMM_WORLD);
            exchange(children, 1);
            disconnect(children);
        }
        char text[100];
        snprintf(text, sizeof text, "%d %d %" PRId64, count_entries("/proc/self/fd"), count_mappings(),
                 heap_bytes_in_use());
        print_line(text);
        compute();
    }
}

#define ROLE(function)                                                                                       \
    {                                                                                                        \
#function, function                                                                                  \
    }

static const struct {
    const char *name;
    void (*play)(void);
} roles[] = {ROLE(plain),
             ROLE(parent),
             ROLE(other_abi_parent),
             ROLE(other_abi_child),
             ROLE(name_host),
             ROLE(spawn_on_host),
             ROLE(server),
             ROLE(look_up),
             ROLE(client),
             ROLE(client_of_dying_server),
             ROLE(die),
             ROLE(parent_of_dying_child),
             ROLE(idle),
             ROLE(idle_parent),
             ROLE(join),
             ROLE(send_and_leave),
             ROLE(disconnect_alone),
             ROLE(finalize_connected),
             ROLE(brief),
             ROLE(rounds)};

int main(int count, char **arguments)
{
    CHECK(count > 1);
    program = arguments[0];
    words = arguments + 2;
    if (has_role(arguments, "session_child")) {
        session_child();
        return 0;
    }
    test_start();
    bool is_child = parent_of_job() != MPI_COMM_NULL;
    int role = 0;
    while (!has_role(arguments, roles[role].name))
        CHECK(++role < LENGTH_OF(roles));
    roles[role].play();
    return is_child ? child_end() : test_end();
}
