#version 450
// Prices of European call and put options.
layout(local_size_x = 128) in;

layout(binding = 0) readonly buffer Spots { float spots[]; };
layout(binding = 1) readonly buffer Strikes { float strikes[]; };
layout(binding = 2) readonly buffer Years { float years[]; };
layout(binding = 3) writeonly buffer Prices { vec2 prices[]; };
layout(push_constant) uniform Params { uint count; float rate; float volatility; };

// Abramowitz and Stegun, 26.2.17.
float normalCdf(float d) {
    float k = 1.0 / (1.0 + 0.2316419 * abs(d));
    float series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))));
    float tail = 0.39894228 * exp(-0.5 * d * d) * series;
    return d > 0.0 ? 1.0 - tail : tail;
}

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i >= count) return;

    float spot = spots[i], strike = strikes[i], t = years[i];
    float spread = volatility * sqrt(t);
    float d1 = (log(spot / strike) + (rate + 0.5 * volatility * volatility) * t) / spread;
    float n1 = normalCdf(d1), n2 = normalCdf(d1 - spread);
    float discounted = strike * exp(-rate * t);
    prices[i] = vec2(spot * n1 - discounted * n2, discounted * (1.0 - n2) - spot * (1.0 - n1));
}
