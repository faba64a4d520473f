/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <linux/device.h>
#include <linux/fs.h>
#include <linux/module.h>
#include <linux/sched.h>

#define DRIVER_VERSION "580.126.20"

/* nvidia exports this and nvidia_uvm uses it, which is what makes one depend on the other. */
extern struct class *nvidia_class;

static int map_nothing(struct file *file, struct vm_area_struct *area)
{
	return 0;
}

/* While a device is open or mapped, its module is in use. */
static const struct file_operations operations = {.owner = THIS_MODULE, .mmap = map_nothing};

static inline void hang(void)
{
	pr_warn(KBUILD_MODNAME ": hanging\n");
	for (;;)
		schedule_timeout_uninterruptible(MAX_SCHEDULE_TIMEOUT);
}

MODULE_LICENSE("GPL");
MODULE_VERSION(DRIVER_VERSION);
