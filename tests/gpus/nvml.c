/* A stand-in for NVIDIA's management library, so that the real binding can be used without a GPU.
 * $CARDS holds a folder for each card of 1,000 bytes. A file there is named after a process, and
 * its size is what that process has allocated. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static DIR *open_card(long index) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%ld", getenv("CARDS"), index);
  return opendir(path);
}

int nvmlInitWithFlags(unsigned flags) { return 0; }

int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetName(long handle, char *name, unsigned length) {
  snprintf(name, length, "NVIDIA Pretend");
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
  DIR *card;
  for (*count = 0; (card = open_card(*count)); ++*count) closedir(card);
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *handle) {
  *handle = index + 1;
  return 0;
}

int nvmlDeviceGetMemoryInfo(long handle, unsigned long long *total_free_used) {
  DIR *card = open_card(handle - 1);
  unsigned long long used = 0;
  struct stat file;
  if (!card) return 2;
  for (struct dirent *entry; (entry = readdir(card));) {
    int pid = atoi(entry->d_name);
    if (pid && !kill(pid, 0) && !fstatat(dirfd(card), entry->d_name, &file, 0)) used += file.st_size;
  }
  closedir(card);
  total_free_used[0] = 1000, total_free_used[1] = 1000 - used, total_free_used[2] = used;
  return 0;
}
