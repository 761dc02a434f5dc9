package sops

// With several key groups, SOPS splits the data key by Shamir's scheme, over the finite field that AES uses.
// A share has one value of a polynomial for each byte of the key, and then the point at which they were taken.

const shareSize = dataKeySize + 1

// combine returns the data key: the polynomials' values at zero, by Lagrange's interpolation.
func combine(shares [][]byte) []byte {
	dataKey := make([]byte, dataKeySize)
	for i, share := range shares {
		weight := byte(1)
		for j, other := range shares {
			if i != j {
				weight = multiply(weight, divide(other[dataKeySize], other[dataKeySize]^share[dataKeySize]))
			}
		}
		for k := range dataKey {
			dataKey[k] ^= multiply(share[k], weight)
		}
	}
	return dataKey
}

func multiply(a, b byte) (product byte) {
	const reduction = 0x1b // x⁸ is x⁴ + x³ + x + 1
	for range 8 {
		product ^= a * (b & 1)
		a = a<<1 ^ reduction*(a>>7)
		b >>= 1
	}
	return product
}

// divide relies on b²⁵⁴ being the inverse of b.
func divide(a, b byte) byte {
	for range 254 {
		a = multiply(a, b)
	}
	return a
}
