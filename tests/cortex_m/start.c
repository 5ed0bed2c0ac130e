// Runs main on a Cortex-M, and hands its status to the emulator through semihosting.
int main(void);

static void leave(int status) {
  enum { kExitWithStatus = 0x20, kApplicationExit = 0x20026 };
  const int reason[] = {kApplicationExit, status};
  __asm__ volatile("mov r1, %0; movs r0, %1; bkpt 0xab" : : "r"(reason), "I"(kExitWithStatus) : "r0", "r1", "memory");
}

void start(void) { leave(main()); }
static void fault(void) { leave(99); }

__attribute__((section(".vectors"))) void (*const handlers[])(void) = {start, fault, fault};
