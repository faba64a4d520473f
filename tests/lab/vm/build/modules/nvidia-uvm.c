// SPDX-License-Identifier: GPL-2.0-or-later
/* Stands in for nvidia_uvm. As the real one does, it gives up its device before the point where its exit can hang. */
#include "common.h"

static bool hang_on_exit;
module_param(hang_on_exit, bool, 0644);
MODULE_PARM_DESC(hang_on_exit, "Never return from the exit routine");

static int major;

static int __init uvm_init(void)
{
	major = register_chrdev(0, "nvidia-uvm", &operations);
	if (major < 0)
		return major;
	device_create(nvidia_class, NULL, MKDEV(major, 0), NULL, "nvidia-uvm");
	return 0;
}

static void __exit uvm_exit(void)
{
	device_destroy(nvidia_class, MKDEV(major, 0));
	unregister_chrdev(major, "nvidia-uvm");
	if (hang_on_exit)
		hang();
}

module_init(uvm_init);
module_exit(uvm_exit);
