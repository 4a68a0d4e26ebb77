#include "run/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/stop.h"

#define KILL_GRACE_MS 2000
#define READ_SIZE (64 * TANK_KIB)
#define READS_PER_TURN 16

static struct {
	int events, exits;
	sigset_t inherited_mask;
} children = { .events = -1, .exits = -1 };

static int watch(int fd)
{
	return epoll_ctl(children.events, EPOLL_CTL_ADD, fd,
			 &(struct epoll_event){ .events = EPOLLIN });
}

int tank_children_open(struct tank_err *err)
{
	sigset_t exits;

	signal(SIGCHLD,
	       SIG_DFL); /* were it inherited as ignored, there would be no exit statuses */
	sigemptyset(&exits);
	sigaddset(&exits, SIGCHLD);
	pthread_sigmask(SIG_BLOCK, &exits, &children.inherited_mask);
	children.exits = signalfd(-1, &exits, SFD_NONBLOCK | SFD_CLOEXEC);
	children.events = children.exits < 0 ? -1 : epoll_create1(EPOLL_CLOEXEC);
	if (children.events < 0 || watch(children.exits))
		return tank_fail(err, errno, "watch for commands");
	return children.events;
}

void tank_children_collect(void)
{
	struct signalfd_siginfo info;

	while (read(children.exits, &info, sizeof info) > 0)
		continue;
}

void tank_children_close(void)
{
	tank_file_close(&children.events);
	tank_file_close(&children.exits);
}

/* A file, not a pipe: the command may read all of it, or none, and at its own pace. */
static int make_input(struct tank_bytes input)
{
	int fd = memfd_create("tank-run", MFD_CLOEXEC);

	if (fd >= 0 && tank_pwrite_full(fd, input.data, input.len, 0) != input.len) {
		int code = errno;

		tank_file_close(&fd);
		errno = code;
	}
	return fd;
}

static _Noreturn void become(const struct tank_child_options *options, pid_t parent, int input,
			     int output, int report)
{
	/* A command that outlived a killed tank-run would overlap the next run's. */
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	/* A group of its own lets a time-out reach all that it starts, but costs it the terminal.
	 */
	if (options->timeout)
		setpgid(0, 0);
	signal(SIGXFSZ, SIG_DFL);
	sigprocmask(SIG_SETMASK, &children.inherited_mask, NULL);
	if (getppid() == parent && dup2(input, STDIN_FILENO) >= 0 &&
	    (output < 0 || dup2(output, STDOUT_FILENO) >= 0))
		execvp(options->argv[0], options->argv);

	int code = errno;
	_exit(write(report, &code, sizeof code) < 0 ? 126 : 127);
}

/* Returns 0 or an errno value. */
static int spawn(struct tank_child *child, int input, int output)
{
	int report[2], code = 0;
	pid_t parent = getpid();

	if (pipe2(report, O_CLOEXEC))
		return errno;
	child->pid = fork();
	if (child->pid == 0)
		become(child->options, parent, input, output, report[1]);
	if (child->pid < 0)
		code = errno;
	close(report[1]);
	while (read(report[0], &code, sizeof code) < 0 && errno == EINTR)
		continue;
	close(report[0]);
	if (code && child->pid > 0)
		waitpid(child->pid, NULL, 0);
	return code;
}

int tank_child_start(struct tank_child *child, const struct tank_child_options *options,
		     struct tank_bytes input, struct tank_err *err)
{
	int output[2] = { -1, -1 }, code, input_fd = make_input(input);
	int64_t deadline = TANK_FOREVER;

	if (options->timeout)
		deadline = tank_monotonic_ms() + TANK_MIN(options->timeout, INT64_MAX / 2);
	*child = (struct tank_child){ .options = options, .deadline = deadline };
	if (input_fd < 0 ||
	    (options->captures && (pipe2(output, O_CLOEXEC) ||
				   fcntl(output[0], F_SETFL, O_NONBLOCK) || watch(output[0]))))
		code = errno;
	else
		code = spawn(child, input_fd, output[1]);
	tank_file_close(&input_fd);
	tank_file_close(&output[1]);
	child->output_fd = output[0];
	if (!code)
		return 0;
	tank_file_close(&child->output_fd);
	return tank_fail(err, code, "%s: cannot be run", options->argv[0]);
}

static void give_up(struct tank_child *child, const char *fault)
{
	if (!child->fault) {
		child->fault = fault;
		child->deadline = 0;
	}
	tank_file_close(&child->output_fd);
}

static void read_output(struct tank_child *child)
{
	for (int turn = 0; child->output_fd >= 0 && turn < READS_PER_TURN; turn++) {
		uint8_t *room = tank_buf_room(&child->output, READ_SIZE);
		ssize_t got = room ? read(child->output_fd, room, READ_SIZE) : -1;

		if (got < 0 && room && (errno == EAGAIN || errno == EINTR))
			return;
		child->output.len += got > 0 ? (size_t)got : 0;
		if (got < 0 || child->output.len > child->options->output_limit)
			give_up(child, "printed more than one step can store; lower --batch");
		else if (got == 0)
			tank_file_close(&child->output_fd);
	}
}

/* It is reaped last, so that its number cannot pass to another process while we may signal it. */
bool tank_child_tend(struct tank_child *child)
{
	pid_t target = child->options->timeout ? -child->pid : child->pid;
	siginfo_t info = { 0 };

	read_output(child);
	waitid(P_PID, (id_t)child->pid, &info, WEXITED | WNOHANG | WNOWAIT);
	if (info.si_pid && child->output_fd < 0) {
		if (child->fault)
			kill(target, SIGKILL);
		waitpid(child->pid, &child->status, 0);
		return true;
	}
	if (tank_monotonic_ms() < child->deadline)
		return false;
	give_up(child, "timed out");
	kill(target, child->signals_sent++ ? SIGKILL : SIGTERM);
	child->deadline = tank_monotonic_ms() + (info.si_pid ? 0 : KILL_GRACE_MS);
	return false;
}

int tank_child_outcome(const struct tank_child *child, struct tank_err *err)
{
	const char *name = child->options->argv[0];

	if (child->fault)
		return tank_fail(err, 0, "%s %s", name, child->fault);
	if (WIFSIGNALED(child->status))
		return tank_fail(err, 0, "%s was ended by signal %d", name,
				 WTERMSIG(child->status));
	if (WEXITSTATUS(child->status))
		return tank_fail(err, 0, "%s exited with status %d", name,
				 WEXITSTATUS(child->status));
	return 0;
}
