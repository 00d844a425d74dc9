//! Whatever a program offers as a pipeline cache, it gets one that saves the device's own header and nothing else.

use ash::vk;

/// # Safety
/// `get_instance_proc_addr` must be the driver's.
pub unsafe fn check(get_instance_proc_addr: vk::PFN_vkGetInstanceProcAddr, bytes: &[u8]) {
    let queues = [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])];
    // SAFETY: each object is used only here, and destroyed before its parent.
    unsafe {
        let entry = ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr });
        let instance = entry.create_instance(&Default::default(), None).unwrap();
        let physical = instance.enumerate_physical_devices().unwrap()[0];
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues);
        let device = instance.create_device(physical, &info, None).unwrap();
        let create = |data: &[u8]| {
            device.create_pipeline_cache(&vk::PipelineCacheCreateInfo::default().initial_data(data), None)
        };
        let merged = create(&[]).unwrap();
        let header = device.get_pipeline_cache_data(merged).unwrap();
        assert_eq!(header[16..], instance.get_physical_device_properties(physical).pipeline_cache_uuid);
        for data in [bytes, &[&header, bytes].concat()] {
            let cache = create(data).expect("the data was not ignored");
            device.merge_pipeline_caches(merged, &[cache]).unwrap();
            assert_eq!([cache, merged].map(|cache| device.get_pipeline_cache_data(cache).unwrap()), [&header[..]; 2]);
            device.destroy_pipeline_cache(cache, None);
        }
        device.destroy_pipeline_cache(merged, None);
        device.destroy_device(None);
        instance.destroy_instance(None);
    }
}
