#include "base/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace octavo {

// Not std::atomic::wait, which yields before it sleeps.
void Doorbell::sleep_after(uint32_t rings) {
  syscall(SYS_futex, &rings_, FUTEX_WAIT_PRIVATE, rings, nullptr);
}

void Doorbell::wake_all() {
  ++rings_;
  syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

}  // namespace octavo
