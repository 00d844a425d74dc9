// Runs a shader's compute pass and then its render pass on Dawn.
// Arguments: the folder where Dawn is installed, the WGSL source, a file of input, and a file for the picture.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import process from "node:process";

const SIZE = 128;
const [installation, code, inputFile, pictureFile] = process.argv.slice(2);
const { create, globals } = await import(createRequire(`${installation}/`).resolve("webgpu"));
const { GPUBufferUsage: Use, GPUTextureUsage, GPUMapMode } = globals;

const gpu = create(["backend=vulkan"]);
const adapter = await gpu.requestAdapter();
console.log(`adapter: ${adapter.info.device}`);
const device = await adapter.requestDevice();
device.pushErrorScope("validation");

const input = readFileSync(inputFile);
const values = device.createBuffer({ size: input.length, usage: Use.STORAGE | Use.COPY_DST });
device.queue.writeBuffer(values, 0, input);
const vertices = device.createBuffer({ size: 3 * 8, usage: Use.STORAGE | Use.VERTEX });
const pixels = device.createBuffer({ size: SIZE * SIZE * 4, usage: Use.MAP_READ | Use.COPY_DST });
const format = "rgba8unorm";
const usage = GPUTextureUsage.RENDER_ATTACHMENT | GPUTextureUsage.COPY_SRC;
const [samples, texture] = [4, 1].map((sampleCount) => device.createTexture({ size: [SIZE, SIZE], format, usage, sampleCount }));
const module = device.createShaderModule({ code });
const encoder = device.createCommandEncoder();

const pipeline = device.createComputePipeline({ layout: "auto", compute: { module } });
const entries = [values, vertices].map((buffer, binding) => ({ binding, resource: { buffer } }));
const compute = encoder.beginComputePass();
compute.setPipeline(pipeline);
compute.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
compute.dispatchWorkgroups(3);
compute.end();

const attachment = { view: samples.createView(), resolveTarget: texture.createView(), clearValue: [0.2, 0.4, 0.6, 1] };
const render = encoder.beginRenderPass({ colorAttachments: [{ ...attachment, loadOp: "clear", storeOp: "discard" }] });
render.setPipeline(device.createRenderPipeline({
  layout: "auto",
  vertex: { module, buffers: [{ arrayStride: 8, attributes: [{ shaderLocation: 0, offset: 0, format: "float32x2" }] }] },
  fragment: { module, targets: [{ format }] },
  multisample: { count: 4 },
}));
render.setVertexBuffer(0, vertices);
render.draw(3);
render.end();

encoder.copyTextureToBuffer({ texture }, { buffer: pixels, bytesPerRow: SIZE * 4 }, [SIZE, SIZE]);
device.queue.submit([encoder.finish()]);
const error = await device.popErrorScope();
if (error) throw new Error(error.message);
await pixels.mapAsync(GPUMapMode.READ);
writeFileSync(pictureFile, new Uint8Array(pixels.getMappedRange()));
device.destroy();
// Dawn keeps Node running for as long as `gpu` lives.
process.exit(0);
