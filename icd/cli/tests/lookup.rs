//! The driver's own lookup of commands. Some loaders answer for these names themselves, so none is used.

use ash::vk;

#[test]
fn an_instance_extension_has_commands_only_when_enabled() {
    for enabled in [&[][..], &[vk::EXT_DEBUG_UTILS_NAME.as_ptr()]] {
        let name = c"vkCmdBeginDebugUtilsLabelEXT".as_ptr();
        let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
        // SAFETY: valid usage of the driver that is linked in.
        unsafe {
            let get_instance_proc_addr = vulkan_scoria::vk_icdGetInstanceProcAddr;
            let entry = ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr });
            let info = vk::InstanceCreateInfo::default().enabled_extension_names(enabled);
            let instance = entry.create_instance(&info, None).unwrap();
            let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
            let device =
                instance.create_device(instance.enumerate_physical_devices().unwrap()[0], &info, None).unwrap();
            assert_eq!(entry.get_instance_proc_addr(instance.handle(), name).is_none(), enabled.is_empty());
            assert_eq!(instance.get_device_proc_addr(device.handle(), name).is_none(), enabled.is_empty());
            device.destroy_device(None);
            instance.destroy_instance(None);
        }
    }
}
