// Steps, resets, reads and writes streams where any system call kills it, and counts allocations and locks.
//
//   real_time_probe MODEL [INPUT=SIZE,SIZE,...] [INPUT:INTEGER] [INPUT@TIME_AXIS] [no-workspace] [system-call]
//
// The exit status is a sum of `Fault`s. The last two words break the rules, to show that it would notice.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <iostream>
#include <legato/legato.hpp>
#include <sstream>
#include <utility>

namespace {

enum Fault : std::uint8_t { allocation = 1, lock = 2, no_filter = 64 };
volatile int faults = 0;

void note(Fault fault) { faults = faults | fault; }

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier, readability-*): these names are the C library's and the linker's
extern "C" {
void* __libc_malloc(std::size_t);
void* __libc_memalign(std::size_t, std::size_t);
void __libc_free(void*);
int __real_pthread_mutex_lock(pthread_mutex_t*);
int __real___cxa_guard_acquire(void*);

void* malloc(std::size_t size) noexcept {
  note(allocation);
  return __libc_malloc(size);
}
int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  note(allocation);
  *memory = __libc_memalign(alignment, size);
  return *memory ? 0 : ENOMEM;
}
void free(void* memory) noexcept {
  if (memory) note(allocation);
  __libc_free(memory);
}
int __wrap_pthread_mutex_lock(pthread_mutex_t* mutex) {
  note(lock);
  return __real_pthread_mutex_lock(mutex);
}
int __wrap___cxa_guard_acquire(void* guard) {
  note(lock);
  return __real___cxa_guard_acquire(guard);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-*)

namespace legato {
namespace {

constexpr Index kStreams = 5;
constexpr int kSteps = 150;

bool forbid_system_calls() {
  std::array<sock_filter, 4> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)}};
  const sock_fprog filter{rules.size(), rules.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

class Room final : public OutputSink {
 public:
  void* place(std::size_t, DType dtype, std::span<const Index> shape) override {
    const std::size_t bytes = TensorView(dtype, shape, nullptr).bytes();
    return &bytes_.at(std::exchange(used_, used_ + bytes) + bytes) - bytes;
  }
  void ready() override { used_ = 0; }

 private:
  std::vector<std::byte> bytes_ = std::vector<std::byte>(1 << 22);
  std::size_t used_ = 0;
};

struct Arguments {
  Options options{.auto_state = true};
  Shapes shapes;
  bool uses_workspace = true, calls_system = false;

  void add(const std::string& word) {
    const std::size_t mark = word.find_last_of("=:@");
    if (mark == std::string::npos) {
      uses_workspace = word != "no-workspace";
      calls_system = word == "system-call";
      return;
    }
    const std::string name = word.substr(0, mark);
    std::istringstream numbers(word.substr(mark + 1));
    for (std::string number; std::getline(numbers, number, ',');) {
      if (word[mark] == '=') shapes[name].push_back(std::stol(number));
      else if (word[mark] == ':') options.constants[name] = Tensor::scalar<Index>(std::stol(number));
      else options.time_axis[name] = std::stoi(number);
    }
  }
};

[[noreturn]] void probe(const Program& program, const Arguments& arguments) {
  Workspace workspace = program.workspace(arguments.shapes, kStreams);
  for (const std::string& obstacle : workspace.real_time_obstacles()) std::cout << obstacle << '\n';
  std::cout.flush();

  std::vector<Tensor> single;
  std::vector<Tensor> stacked;
  for (const Port& input : program.inputs()) {
    Extents shape = arguments.shapes.at(input.name);
    single.emplace_back(input.dtype, shape);
    shape.insert(shape.begin(), kStreams);
    stacked.emplace_back(input.dtype, shape);
  }
  const std::vector<TensorView> one(single.begin(), single.end());
  const std::vector<TensorView> all(stacked.begin(), stacked.end());
  Room room;
  std::vector<std::pair<std::string, Tensor>> states;
  for (const Port& state : program.states()) states.emplace_back(state.name, program.stream().state(state.name));
  Workspace* const chosen = arguments.uses_workspace ? &workspace : nullptr;
  std::vector<Stream> streams;
  std::array<Stream*, kStreams> handles{};
  streams.reserve(kStreams);
  for (Stream*& handle : handles) handle = &streams.emplace_back(program.stream());

  if (arguments.uses_workspace && !forbid_system_calls()) _exit(no_filter);
  faults = 0;
  for (const auto& [name, value] : states) streams[1].set_state(name, value);
  for (int step = 0; step < kSteps; ++step) {
    streams[0].run(one, room, chosen);
    program.run_streams(handles, all, room, chosen);
    for (auto& [name, value] : states) {
      streams[0].read_state(name, {value.dtype(), value.data(), static_cast<std::size_t>(value.size())});
      streams[step % kStreams].set_state(name, value);
      if (step % 7 == 0) streams[2].reset(name);
    }
    if (step % 11 == 0) streams[3].reset();
  }
  if (arguments.calls_system) syscall(SYS_getpid);
  _exit(faults);
}

}  // namespace
}  // namespace legato

int main(int count, char** words) try {
  legato::Arguments arguments;
  for (int i = 2; i < count; ++i) arguments.add(words[i]);
  legato::probe(legato::compile(legato::load(words[1]), arguments.options), arguments);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 128;
}
