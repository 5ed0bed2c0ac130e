/* Arm's MPS2 with the AN385 image, as qemu has it. Its memory starts as zeros. */
MEMORY {
  flash (rx) : ORIGIN = 0, LENGTH = 4M
  ram (rw) : ORIGIN = 0x20000000, LENGTH = 4M
}
ENTRY(start)
SECTIONS {
  .text : { LONG(ORIGIN(ram) + LENGTH(ram)) KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
  .bss : { *(.bss*) } > ram
}
