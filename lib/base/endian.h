/* Fixed-width integers at any alignment. The caller has checked that the bytes are there. */
#ifndef TANK_BASE_ENDIAN_H
#define TANK_BASE_ENDIAN_H

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define TANK_DEFINE_ENDIAN(order, bits)                                              \
	static inline uint##bits##_t tank_get_##order##bits(const uint8_t *at)       \
	{                                                                            \
		uint##bits##_t value;                                                \
		memcpy(&value, at, sizeof value);                                    \
		return order##bits##toh(value);                                      \
	}                                                                            \
	static inline void tank_put_##order##bits(uint8_t *at, uint##bits##_t value) \
	{                                                                            \
		value = hto##order##bits(value);                                     \
		memcpy(at, &value, sizeof value);                                    \
	}

/* tank_get_be16, tank_put_be16 and so on. */
TANK_DEFINE_ENDIAN(be, 16)
TANK_DEFINE_ENDIAN(be, 32)
TANK_DEFINE_ENDIAN(be, 64)
TANK_DEFINE_ENDIAN(le, 32)
TANK_DEFINE_ENDIAN(le, 64)

#endif
